"""What the souls have learnt."""

from bridges.learning.api import LessonApi
from prime.dashboard.routing import Routes

routes = Routes(LessonApi.lessons, LessonApi.retract_lesson)
