"""Gathers all that `zoo inspect` shows of one soul."""

from dataclasses import dataclass

from bridges.authority.audit import Audit
from bridges.authority.gate import Gate
from bridges.authority.grants import Grants
from bridges.host.api import Config
from bridges.host.paths import Roots
from bridges.host.service import Service
from prime.control.api import InspectApi, SoulDetails
from prime.history.runs import Runs
from prime.oversight.status import StatusService
from prime.settings.schema import Settings


@dataclass(eq=False)
class Inspector(Service, InspectApi):
    settings: Config[Settings]
    roots: Roots
    runs: Runs
    audit: Audit
    grants: Grants
    gate: Gate
    status: StatusService

    async def inspect(self, soul: str) -> SoulDetails:
        name = self.settings().soul_named(soul)
        settings = self.settings().souls[name]
        entry = next(entry for entry in self.status.snapshot()["souls"] if entry["name"] == name)
        return {
            **entry,
            "about": settings.about,
            "schedule": settings.schedule,
            "identity": settings.identity,
            "home": str(self.roots.hermes_home(name)),
            "caps": {cap: grant.scope for cap, grant in self.grants.held(name).items()},
            "methods": {m.name: m.is_tool for found in self.gate.offered(name).values() for m in found.values()},
            "tools_off": settings.tools_off,
            "memory": self.runs.memory(name),
            "runs": self.runs.recent(name, 5),
            "denials": [entry for entry in self.audit.recent(name, 200) if entry["event"] == "denied"][-5:],
        }
