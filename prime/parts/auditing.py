"""Keeps the audit log signed and bounded."""

import asyncio
from contextlib import closing, suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from bridges.audit import Audit
from bridges.checkpoints import Checkpoints, Verdict
from bus.database import Database
from identities.errors import ZooError
from prime.part import Part, control
from prime.tasks import Bell

if TYPE_CHECKING:
    from prime.zoo import Zoo

MOST_ENTRIES = 500_000
QUIET_SECONDS = 1  # Between two checkpoints, however much is recorded.


class Auditing(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        self._checkpoints = Checkpoints(zoo.audit, zoo.roots.private, zoo.key)
        self._last = self._checkpoints.start()
        self._expired_through = 0
        self._bell = Bell()
        zoo.audit.on_record = self._bell.ring

    async def serve(self) -> None:
        try:
            while True:
                await self._sign()
                while self.zoo.audit.forget(self._last.floor.id):
                    await asyncio.sleep(0)
                await asyncio.sleep(QUIET_SECONDS)
                await self._bell.wait()
        except asyncio.CancelledError:
            with suppress(ZooError):
                self._checkpoints.write(self._checkpoints.following(self._last))
            raise

    async def prune(self, before: float) -> None:
        self._expired_through = self.zoo.audit.last_before(before)
        self._bell.ring()

    @control
    async def verify_audit(self) -> dict[str, Any]:
        def verify() -> Verdict:
            with closing(Database(zoo.roots.database, readonly=True)) as db:
                return Checkpoints(Audit(db, zoo.clock), zoo.roots.private, zoo.key).verify()

        zoo = self.zoo
        return asdict(await asyncio.to_thread(verify))

    async def _sign(self) -> None:
        surplus = self.zoo.audit.head().id - MOST_ENTRIES
        checkpoint = self._checkpoints.following(self._last, max(self._expired_through, surplus))
        if checkpoint.scar and checkpoint.scar != self._last.scar:
            self.zoo.alerts.hold("audit", f"The audit log is damaged: {checkpoint.scar[1]}.", seconds=7 * 86400)
        if surplus > max(self._expired_through, self._last.floor.id):
            text = f"The audit log is at its {MOST_ENTRIES:,} entries, so the oldest go before oversight.keep_days."
            self.zoo.alerts.hold("audit-full", text, seconds=86400)
        if checkpoint != self._last:
            await self.zoo.db.synced()  # Or a power cut could leave the checkpoint ahead of the log.
            await asyncio.to_thread(self._checkpoints.write, checkpoint)
            self._last = checkpoint
