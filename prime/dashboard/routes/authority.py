"""Who holds what, and the audit log."""

from typing import cast

from bridges.host.authority import AuditEntry
from prime.control.api import GrantApi
from prime.dashboard.holdings import holdings
from prime.dashboard.routing import Number, Reader, Routes, Words
from prime.dashboard.views import Holders

routes = Routes(GrantApi.revoke)


@routes.query
def audit(
    zoo: Reader, soul: Words | None = None, event: Words | None = None, before: Number | None = None
) -> list[AuditEntry]:
    return cast(
        list[AuditEntry], zoo.newest("audit", "*", "id", {"soul = ?": soul, "event = ?": event, "id < ?": before})
    )


@routes.query
def caps(zoo: Reader, soul: Words | None = None, seen: Words | None = None) -> Holders:
    return holdings(zoo.db, zoo.settings, soul, seen)
