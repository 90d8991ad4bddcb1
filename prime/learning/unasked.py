"""What Prime may show a soul without being asked."""

from functools import reduce
from typing import Any

from bridges.declare import capability_named
from bridges.grants import Grants


def open_scope(grants: Grants, soul: str, cap: str, method: str) -> Any:
    """The scope in which `method` needs no approval and is not counted."""
    free = [g.scope for g in grants.live(soul, cap) if not g.is_metered and not grants.needs_approval(g, method)]
    return reduce(capability_named(cap).join, free) if free else None
