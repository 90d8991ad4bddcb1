"""Keeps the standing orders before the model: once in full, and after that as a short reminder."""

from souls.hooks.state import TurnState

KEY = "orders"
REMINDER = "Reminder: your standing orders, given earlier in this conversation, still hold."


def before(state: TurnState) -> None:
    orders = state.known["orders"] and f"Your operator's standing orders:\n{state.known['orders']}"
    if state.earlier_notes().get(KEY) == orders:
        state.passing.append(REMINDER)
        return
    state.withdraw(KEY)  # They were edited, if they were there at all.
    if orders:
        state.lasting[KEY] = orders
