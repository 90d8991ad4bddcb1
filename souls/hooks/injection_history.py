"""No lesson enters a conversation twice, a retracted one leaves it, and Prime is told which have entered."""

from souls.hooks.state import LESSON, TurnState


def before(state: TurnState) -> None:
    for key in state.earlier_notes():
        if key.startswith(LESSON) and key.removeprefix(LESSON) not in state.known["in_force"]:
            state.withdraw(key)
        elif key.startswith(LESSON):
            state.lasting.pop(key, None)
    state.report["lessons"] = [key.removeprefix(LESSON) for key in state.lasting if key.startswith(LESSON)]
