"""After failed turns in a row, stops the injections and tells the soul to stop and report."""

from souls.hooks import session_rules
from souls.hooks.state import TurnState
from souls.recording import Cancelled
from zoolib.errors import Denied, Unavailable

NOTICE = (
    "Circuit breaker: your latest turns have failed, one after another. Stop, and do not try again. "
    "Report to your operator what you were doing and what went wrong."
)


def before(state: TurnState) -> None:
    """The standing orders stay, since they are the soul's limits."""
    if state.known["stuck"]:
        state.lasting = {key: note for key, note in state.lasting.items() if key == session_rules.KEY}
        state.passing = [NOTICE]


def after(state: TurnState) -> None:
    """A cancelled turn, a spent budget or a revoked model is the operator's doing, and an outage is nobody's."""
    state.report["is_stuck"] = state.failure is not None and not isinstance(
        state.failure, Cancelled | Denied | Unavailable
    )
