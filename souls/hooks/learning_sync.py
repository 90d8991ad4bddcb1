"""Prime makes a pattern and a strike of each correction. A lesson with three strikes is hot: every turn has it."""

from souls.hooks.state import LESSON, TurnState, lesson_note


def before(state: TurnState) -> None:
    state.lasting |= {LESSON + lesson["id"]: lesson_note(lesson) for lesson in state.known["hot"]}
