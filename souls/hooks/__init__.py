"""The eleven hooks. Each module has `before(state)`, `after(state)` or both; they run around each turn.

They decide what the model is told, and report what it did. Whatever is written down is written by Prime.
"""

import hashlib
import logging
from collections.abc import Callable

from souls import context
from souls.hooks import (
    acp_metrics,
    bank_lookup,
    circuit_breaker,
    correction_detector,
    inbox_enforcer,
    injection_history,
    learning_sync,
    learning_verifier,
    manifest_context,
    session_rules,
    spec_validator,
)
from souls.hooks.state import TurnState
from souls.untrusted import quote
from zoolib.errors import ZooError

# In order: those that add notes, those that take notes away, and the check on all that was reported.
HOOKS = (
    session_rules,
    manifest_context,
    correction_detector,
    learning_verifier,
    learning_sync,
    bank_lookup,
    circuit_breaker,
    injection_history,
    inbox_enforcer,
    acp_metrics,
    spec_validator,
)

log = logging.getLogger(__name__)


def run_before(state: TurnState) -> None:
    """Choose the notes that follow the prompt, starting from what Prime recalled and what the soul observes."""
    state.passing += filter(None, [context.observed(state.known["facts"])])
    for memory in state.known["memories"]:
        key = f"memory:{hashlib.sha256(memory['text'].encode()).hexdigest()[:12]}"
        if key not in state.earlier_notes():
            state.lasting[key] = f"You recall:\n{quote('memory ' + memory['name'], memory['text'])}"
    _run([hook.before for hook in HOOKS if hasattr(hook, "before")], state)


def run_after(state: TurnState) -> None:
    _run([hook.after for hook in HOOKS if hasattr(hook, "after")], state)


def _run(steps: list[Callable[[TurnState], None]], state: TurnState) -> None:
    for step in steps:
        try:
            step(state)
        except ZooError as error:
            state.failure = state.failure or error
        except Exception:
            log.exception("the hook %s failed", step.__module__)
