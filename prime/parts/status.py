"""The Zoo's state, on request and in files."""

import asyncio
import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from bus.clock import until_tick
from identities.errors import ZooError
from identities.folder import Folder
from prime.last_status import stopped
from prime.part import Part, control
from prime.parts.dispatch import Dispatch
from prime.parts.fleet import Fleet
from prime.parts.post import Post
from prime.parts.privacy import Privacy
from prime.supervision.locks import supervisor_pid
from prime.tasks import Bell

if TYPE_CHECKING:
    from prime.zoo import Zoo

QUIET_SECONDS = 0.25  # Between two writes, however much changes.
QUIET_SECONDS_A_SOUL = 0.01  # A write costs more in a large fleet, so it comes less often.
FIRST_WORK_SECONDS = 5


class Status(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        self._bell = Bell()
        self._written: dict[str, str] = {}
        self._writer = ThreadPoolExecutor(1, "status")  # One, so that no older state lands on a newer.
        zoo.events.changed.listen(self._bell.ring)

    def snapshot(self) -> dict[str, Any]:
        zoo, queued, alerts = self.zoo, self.zoo.signals.queued(), self.zoo.alerts.open()
        souls = [self._entry(name, queued.get(name, 0)) for name in zoo.settings.fleet]
        status = {
            "running": True,
            "healthy": not any(a["fault"] for a in alerts) and not any(s["state"] == "hung" for s in souls),
            "paused": zoo.part(Fleet).paused,
            "sandbox": "enforced" if zoo.mode.sandboxed else "off",
            "updated": int(zoo.clock.now()),
            "prime": {"pid": os.getpid(), "supervisor_pid": supervisor_pid(zoo.home), "npub": zoo.key.npub},
            "alerts": alerts,
            "souls": souls,
        }
        for part in zoo.parts:
            part.describe(status)
        return status

    @control
    async def status(self) -> dict[str, Any]:
        return self.snapshot()

    @control
    async def ready(self) -> dict[str, Any]:
        """The status, once the souls that should be awake are, and short first duties have had their moment."""
        fleet, post = self.zoo.part(Fleet), self.zoo.part(Post)

        def is_settled() -> bool:
            return all(map(fleet.is_settled, fleet.members))

        def is_quiet() -> bool:
            at_work = any(name in fleet.members and not fleet.hold_on(name) for name in post.waiting)
            return is_settled() and not at_work

        await self.zoo.events.until(is_settled, 90)
        await self.zoo.events.until(is_quiet, FIRST_WORK_SECONDS)
        return await self._write(self.snapshot())

    @control
    async def inspect(self, soul: str) -> dict[str, Any]:
        zoo, name = self.zoo, self.zoo.settings.soul_named(soul)
        settings = zoo.settings.souls[name]
        entry: dict[str, Any] = next(entry for entry in self.snapshot()["souls"] if entry["name"] == name)
        return entry | {
            "about": settings.about,
            "schedule": settings.schedule,
            "identity": settings.identity,
            "home": str(zoo.roots.hermes_home(name)),
            "caps": {cap: grant.scope for cap, grant in zoo.grants.held(name).items()},
            "tools": [m.name for found in zoo.gate.offered(name).values() for m in found.values() if m.is_tool],
            "memory": zoo.runs.memory(name),
            "runs": zoo.runs.recent(name, 5),
            "denials": [entry for entry in zoo.audit.recent(name, 200) if entry["event"] == "denied"][-5:],
        }

    async def serve(self) -> None:
        try:
            while True:
                await self._write(self.snapshot())
                await asyncio.sleep(max(QUIET_SECONDS, QUIET_SECONDS_A_SOUL * len(self.zoo.settings.fleet)))
                await self._bell.wait(until_tick(self.zoo.settings.oversight.heartbeat_seconds))
        except asyncio.CancelledError:
            self._writer.submit(self._save, *self._files(stopped(self.snapshot()))).result()
            raise

    def _entry(self, name: str, queued: int) -> dict[str, Any]:
        zoo, fleet, last = self.zoo, self.zoo.part(Fleet), self.zoo.runs.last(name)
        attempt, npub = zoo.part(Dispatch).attempts.get(name), None
        with suppress(ZooError):
            npub = zoo.key_of(name).npub
        return {
            "name": name,
            "role": zoo.settings.souls[name].role,
            "tier": zoo.settings.souls[name].tier,
            "state": fleet.state(name),
            "pid": fleet.members[name].pid,
            "npub": npub,
            "restarts": fleet.members[name].restarts,
            "queued": max(0, queued - (len(attempt.delivery.signals) if attempt else 0)),
            "last_run": int(last["started"]) if last else None,
            "last_outcome": last["outcome"] if last else None,
            "last_error": last["error"] if last else None,
        }

    async def _write(self, status: dict[str, Any]) -> dict[str, Any]:
        await asyncio.wrap_future(self._writer.submit(self._save, *self._files(status)))
        return status

    def _files(self, status: dict[str, Any]) -> tuple[str, dict[str, str]]:
        """Give the whole status, for `run/`, and by name the files for the shared folder."""
        privacy = self.zoo.part(Privacy)
        shared = privacy.status(status)
        souls = {entry["name"]: entry | {"memory": privacy.memory(entry["name"])} for entry in shared["souls"]}
        files = {name: json.dumps(value) + "\n" for name, value in (souls | {"dashboard": shared}).items()}
        return json.dumps(status) + "\n", files

    def _save(self, whole: str, files: dict[str, str]) -> None:
        with suppress(ZooError):  # The mail part reports a missing or full disk.
            Folder(self.zoo.home.run, 0o600).write("status.json", whole.encode(), sync=False)
            for name, text in files.items():
                if self._written.get(name) != text or not self.zoo.shared.exists(f"state/{name}.json"):
                    self.zoo.shared.write(f"state/{name}.json", text.encode(), sync=False)
                    self._written[name] = text
            for name in self._written.keys() - files.keys():  # A soul that has left the fleet.
                del self._written[name]
                self.zoo.shared.remove(f"state/{name}.json")
