"""The eleven hooks. Each module has `before(state)`, `after(state)` or both; `souls.hermes.plugin` calls them.

They decide what the model is told, and report what it did. Whatever is written down is written by Prime.
"""

from collections.abc import Callable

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
BEFORE: list[Callable[[TurnState], None]] = [hook.before for hook in HOOKS if hasattr(hook, "before")]
AFTER: list[Callable[[TurnState], None]] = [hook.after for hook in HOOKS if hasattr(hook, "after")]
