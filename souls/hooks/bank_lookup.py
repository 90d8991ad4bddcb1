"""On the first turn, adds the lessons that bear on the prompt, best first, as far as their budget goes."""

from souls.context import CHARS_PER_TOKEN
from souls.hooks.state import LESSON, TurnState, lesson_note


def before(state: TurnState) -> None:
    room = state.known["lesson_tokens"] * CHARS_PER_TOKEN
    for lesson in state.known["related"]:
        key, note = LESSON + lesson["id"], lesson_note(lesson)
        if key not in state.lasting and len(note) <= room:
            state.lasting[key] = note
            room -= len(note)
