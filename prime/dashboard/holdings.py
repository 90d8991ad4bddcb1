"""Who holds what, from a read-only database. Among many souls, working out reach is too slow for Prime's loop."""

import hashlib

from bridges.authority.audit import Audit
from bridges.authority.grants import Grants, stored_version
from prime.authority.granting import standing_caps
from prime.authority.reach import survey
from prime.dashboard.views import Holders
from prime.settings.schema import Settings
from zoolib.clock import Clock
from zoolib.database import Database


class _OnDisk(Grants):
    def __init__(self, db: Database, approve: dict[str, list[str]]) -> None:
        super().__init__(db, Clock(), Audit(db, Clock()))
        self._written = approve

    def lapse(self) -> None:
        """Do nothing, since only Prime records that a grant has expired."""

    def approvals_of(self, holder: str) -> frozenset[str]:
        return frozenset(self._written[holder]) if holder in self._written else super().approvals_of(holder)


def holdings(db: Database, settings: Settings, holder: str | None, seen: str | None) -> Holders:
    """Give one holder with its reach, or all without. The answer is empty while the version is still `seen`."""
    approve = {name: caps["approve"] for name, caps in standing_caps(settings).items() if "approve" in caps}
    state = approve, stored_version(db)
    if (version := hashlib.sha256(repr(state).encode()).hexdigest()) == seen:
        return {}
    grants = _OnDisk(db, approve)
    if holder:
        found = [entry for entry in survey(grants, list(settings.fleet)) if entry["soul"] == holder]
    else:
        ranks = {name: rank for rank, name in enumerate(settings.fleet)}
        found = sorted(survey(grants, souls=()), key=lambda entry: ranks.get(entry["soul"], len(ranks)))
    return {"version": version, "holders": found}
