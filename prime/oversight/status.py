"""The Zoo's state, on request and in files."""

import asyncio
import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from bridges.authority.audit import Audit
from bridges.authority.gate import Gate
from bridges.authority.grants import Grants
from bridges.host.alerts import Alerts
from bridges.host.api import Config
from bridges.host.events import Events
from bridges.host.paths import Home, Roots
from bridges.host.service import Service
from bridges.host.status import SoulSpending, SoulStatus, Status
from bridges.model.service import Models
from bus.log import SignalLog
from identities.keys import Key
from prime.broker.privacy import Privacy
from prime.broker.router import Router
from prime.control.api import SoulDetails, StatusApi
from prime.history.runs import Runs
from prime.home.last_status import stopped
from prime.home.locks import supervisor_pid
from prime.runs.dispatch import Dispatcher
from prime.runs.scheduler import Scheduler
from prime.settings.keyring import Keyring
from prime.settings.schema import Settings
from prime.supervision.fleet import Fleet
from prime.supervision.mode import Mode
from zoolib.aio import Bell
from zoolib.clock import Clock, until_tick
from zoolib.errors import ZooError
from zoolib.folder import Folder

QUIET_SECONDS = 0.25  # Between two writes, however much changes.
QUIET_SECONDS_A_SOUL = 0.01  # A write costs more in a large fleet, so it comes less often.
FIRST_WORK_SECONDS = 5


@dataclass(eq=False)
class StatusService(Service, StatusApi):
    settings: Config[Settings]
    home: Home
    roots: Roots
    shared: Folder
    mode: Mode
    clock: Clock
    events: Events
    alerts: Alerts
    key: Key
    keys: Keyring
    signals: SignalLog
    runs: Runs
    audit: Audit
    grants: Grants
    gate: Gate
    router: Router
    fleet: Fleet
    dispatcher: Dispatcher
    privacy: Privacy
    models: Models
    scheduler: Scheduler
    services: Sequence[Service]

    def __post_init__(self) -> None:
        self._bell = Bell()
        self._written: dict[str, str] = {}
        self._writer = ThreadPoolExecutor(1, "status")  # One, so that no older state lands on a newer.
        self.events.changed.listen(self._bell.ring)

    def snapshot(self) -> Status:
        queued, alerts = self.signals.queued(), self.alerts.open()
        spent, upcoming = self.models.spent_today(), self.scheduler.next_runs()
        souls = [
            self._entry(name, queued.get(name, 0), upcoming.get(name), spent[name]) for name in self.settings().fleet
        ]
        status: Status = {
            "running": True,
            "healthy": not any(a["fault"] for a in alerts) and not any(s["state"] == "hung" for s in souls),
            "paused": self.fleet.paused,
            "sandbox": "enforced" if self.mode.sandboxed else "off",
            "updated": int(self.clock.now()),
            "prime": {"pid": os.getpid(), "supervisor_pid": supervisor_pid(self.home), "npub": self.key.npub},
            "alerts": alerts,
            "souls": souls,
        }
        for service in self.services:
            status = {**status, **service.report()}
        return status

    async def status(self) -> Status:
        return self.snapshot()

    async def ready(self) -> Status:
        def is_settled() -> bool:
            return all(map(self.fleet.is_settled, self.fleet.members))

        def is_quiet() -> bool:
            at_work = any(name in self.fleet.members and not self.fleet.hold_on(name) for name in self.router.waiting)
            return is_settled() and not at_work

        await self.events.until(is_settled, 90)
        await self.events.until(is_quiet, FIRST_WORK_SECONDS)
        return await self._write(self.snapshot())

    async def inspect(self, soul: str) -> SoulDetails:
        name = self.settings().soul_named(soul)
        settings = self.settings().souls[name]
        entry = next(entry for entry in self.snapshot()["souls"] if entry["name"] == name)
        return {
            **entry,
            "about": settings.about,
            "schedule": settings.schedule,
            "identity": settings.identity,
            "home": str(self.roots.hermes_home(name)),
            "caps": {cap: grant.scope for cap, grant in self.grants.held(name).items()},
            "tools": [m.name for found in self.gate.offered(name).values() for m in found.values() if m.is_tool],
            "memory": self.runs.memory(name),
            "runs": self.runs.recent(name, 5),
            "denials": [entry for entry in self.audit.recent(name, 200) if entry["event"] == "denied"][-5:],
        }

    async def serve(self) -> None:
        try:
            while True:
                await self._write(self.snapshot())
                await asyncio.sleep(max(QUIET_SECONDS, QUIET_SECONDS_A_SOUL * len(self.settings().fleet)))
                await self._bell.wait(until_tick(self.settings().oversight.heartbeat_seconds))
        except asyncio.CancelledError:
            self._writer.submit(self._save, *self._files(stopped(self.snapshot()))).result()
            raise

    def _entry(self, name: str, queued: int, next_run: int | None, spent: SoulSpending) -> SoulStatus:
        last = self.runs.last(name)
        attempt, npub = self.dispatcher.attempts.get(name), None
        with suppress(ZooError):
            npub = self.keys.of(name).npub
        return {
            "name": name,
            "role": self.settings().souls[name].role,
            "tier": self.settings().souls[name].tier,
            "state": self.fleet.state(name),
            "pid": self.fleet.members[name].pid,
            "npub": npub,
            "restarts": self.fleet.members[name].restarts,
            "queued": max(0, queued - (len(attempt.delivery.signals) if attempt else 0)),
            "last_run": int(last["started"]) if last else None,
            "last_outcome": last["outcome"] if last else None,
            "last_error": last["error"] if last else None,
            "next_run": next_run,
            **spent,
        }

    async def _write(self, status: Status) -> Status:
        await asyncio.wrap_future(self._writer.submit(self._save, *self._files(status)))
        return status

    def _files(self, status: Status) -> tuple[str, dict[str, str]]:
        """Give the whole status, for `run/`, and by name the files for the shared folder."""
        shared = self.privacy.status(status)
        souls = {entry["name"]: {**entry, "memory": self.privacy.memory(entry["name"])} for entry in shared["souls"]}
        files = {name: json.dumps(value) + "\n" for name, value in {**souls, "dashboard": shared}.items()}
        return json.dumps(status) + "\n", files

    def _save(self, whole: str, files: dict[str, str]) -> None:
        with suppress(ZooError):  # The mail part reports a missing or full disk.
            Folder(self.home.run, 0o600).write("status.json", whole.encode(), sync=False)
            for name, text in files.items():
                if self._written.get(name) != text or not self.shared.exists(f"state/{name}.json"):
                    self.shared.write(f"state/{name}.json", text.encode(), sync=False)
                    self._written[name] = text
            for name in self._written.keys() - files.keys():  # A soul that has left the fleet.
                del self._written[name]
                self.shared.remove(f"state/{name}.json")
