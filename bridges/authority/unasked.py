"""What a holder may be shown without the operator being asked."""

from collections.abc import Callable
from functools import reduce
from typing import Any

from bridges.authority.grants import Grants
from bridges.declare import Call, capability_named

Reach = Callable[[Call, str, str], Any]  # `reach`, less its first argument.


def open_scope(grants: Grants, soul: str, cap: str, method: str) -> Any:
    """Give the scope in which `method` needs no approval and is not counted."""
    free = [g.scope for g in grants.live(soul, cap) if not g.is_metered and not grants.needs_approval(g, method)]
    return reduce(capability_named(cap).join, free) if free else None


def reach(grants: Grants, call: Call, cap: str, method: str) -> Any:
    """Give the scope that a search may cover.

    A search names nothing by which the gate could choose a grant, so it spans the open ones too.
    """
    call.scope_of(cap)  # The call now ends if one of them does.
    others = open_scope(grants, call.run.holder, cap, method)
    return capability_named(cap).join(call.scope, others) if others else call.scope
