"""A correction that matches an earlier one is a missed learning, and the model is told so."""

from souls.hooks.state import TurnState


def before(state: TurnState) -> None:
    correction = state.known["correction"]
    if correction and correction["missed"]:
        state.passing.append(f"Your operator has now given this correction {correction['strikes']} times. Heed it.")
