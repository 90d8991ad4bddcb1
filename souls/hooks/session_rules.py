"""Keeps the standing orders before the model: once in full, and after that as a short reminder."""

from souls.hooks.state import TurnState

KEY = "orders"
REMIND_EVERY = 5  # Turns. A reminder stays where it is, so that the start of the prompt stays cached.
REMINDER = "Reminder: your standing orders, given earlier in this conversation, still hold."


def before(state: TurnState) -> None:
    orders = state.known["orders"] and f"Your operator's standing orders:\n{state.known['orders']}"
    if state.earlier_notes().get(KEY) == orders:
        latest = [message for message in state.history if message["role"] == "user"][-REMIND_EVERY:]
        if not any("reminder" in message.get("notes", {}) for message in latest):
            state.lasting["reminder"] = REMINDER
        return
    for key in (KEY, "reminder"):  # They were edited, if they were there at all.
        state.withdraw(key)
    if orders:
        state.lasting[KEY] = orders
