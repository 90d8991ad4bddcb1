"""Keeps the audit log signed and bounded."""

import asyncio
from contextlib import closing, suppress
from dataclasses import dataclass

from bridges.authority.audit import Audit
from bridges.authority.checkpoints import Checkpoints
from bridges.host.alerts import Alerts
from bridges.host.authority import AuditVerdict
from bridges.host.paths import Roots
from bridges.host.service import Service
from identities.keys import Key
from prime.control.api import AuditApi
from zoolib.aio import Bell
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import ZooError

MOST_ENTRIES = 500_000
QUIET_SECONDS = 1  # Between two checkpoints, however much is recorded.


@dataclass(eq=False)
class AuditService(Service, AuditApi):
    roots: Roots
    db: Database
    clock: Clock
    alerts: Alerts
    key: Key
    audit: Audit

    def __post_init__(self) -> None:
        self._checkpoints = Checkpoints(self.audit, self.roots.private, self.key)
        self._last = self._checkpoints.start()
        self._expired_through = 0
        self._bell = Bell()
        self.audit.on_record = self._bell.ring

    async def serve(self) -> None:
        try:
            while True:
                await self._sign()
                while self.audit.forget(self._last.floor.id):
                    await asyncio.sleep(0)
                await asyncio.sleep(QUIET_SECONDS)
                await self._bell.wait()
        except asyncio.CancelledError:
            with suppress(ZooError):
                self._checkpoints.write(self._checkpoints.following(self._last))
            raise

    async def prune(self, before: float) -> None:
        self._expired_through = self.audit.last_before(before)
        self._bell.ring()

    async def verify_audit(self) -> AuditVerdict:
        def verify() -> AuditVerdict:
            with closing(Database(self.roots.database, readonly=True)) as db:
                return Checkpoints(Audit(db, self.clock), self.roots.private, self.key).verify()

        return await asyncio.to_thread(verify)

    async def _sign(self) -> None:
        surplus = self.audit.head().id - MOST_ENTRIES
        checkpoint = self._checkpoints.following(self._last, max(self._expired_through, surplus))
        if checkpoint.scar and checkpoint.scar != self._last.scar:
            self.alerts.hold("audit", f"The audit log is damaged: {checkpoint.scar[1]}.", seconds=7 * 86400)
        if surplus > max(self._expired_through, self._last.floor.id):
            text = f"The audit log is at its {MOST_ENTRIES:,} entries, so the oldest go before oversight.keep_days."
            self.alerts.hold("audit-full", text, seconds=86400)
        if checkpoint != self._last:
            await self.db.synced()  # Or a power cut could leave the checkpoint ahead of the log.
            await asyncio.to_thread(self._checkpoints.write, checkpoint)
            self._last = checkpoint
