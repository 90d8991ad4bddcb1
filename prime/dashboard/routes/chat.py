"""Conversations with a soul."""

from prime.control.api import RunApi, TaskApi
from prime.dashboard.routing import Routes

routes = Routes(RunApi.ask, TaskApi.task)
