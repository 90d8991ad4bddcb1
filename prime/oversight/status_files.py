"""Keeps the status in files: whole in `run/`, and without what is private in `shared-rw/state/`."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from bridges.host.api import Config
from bridges.host.events import Events
from bridges.host.paths import Home
from bridges.host.service import Service
from bridges.host.status import Status
from prime.broker.privacy import Privacy
from prime.broker.router import Router
from prime.control.api import ReadyApi
from prime.home.last_status import stopped
from prime.oversight.status import StatusService
from prime.settings.schema import Settings
from prime.supervision.fleet import Fleet
from zoolib.aio import Bell
from zoolib.clock import until_tick
from zoolib.errors import ZooError
from zoolib.folder import Folder

QUIET_SECONDS = 0.25  # Between two writes, however much changes.
QUIET_SECONDS_A_SOUL = 0.01  # A write costs more in a large fleet, so it comes less often.
FIRST_WORK_SECONDS = 5


@dataclass(eq=False)
class StatusFiles(Service, ReadyApi):
    settings: Config[Settings]
    home: Home
    shared: Folder
    events: Events
    privacy: Privacy
    router: Router
    fleet: Fleet
    status: StatusService

    def __post_init__(self) -> None:
        self._bell = Bell()
        self._written: dict[str, str] = {}
        self._writer = ThreadPoolExecutor(1, "status")  # One, so that no older state lands on a newer.
        self.events.changed.listen(self._bell.ring)

    async def serve(self) -> None:
        try:
            while True:
                await self._write(self.status.snapshot())
                await asyncio.sleep(max(QUIET_SECONDS, QUIET_SECONDS_A_SOUL * len(self.settings().fleet)))
                await self._bell.wait(until_tick(self.settings().oversight.heartbeat_seconds))
        except asyncio.CancelledError:
            self._writer.submit(self._save, *self._files(stopped(self.status.snapshot()))).result()
            raise

    async def ready(self) -> Status:
        def is_settled() -> bool:
            return all(map(self.fleet.is_settled, self.fleet.members))

        def is_quiet() -> bool:
            at_work = any(name in self.fleet.members and not self.fleet.hold_on(name) for name in self.router.waiting)
            return is_settled() and not at_work

        await self.events.until(is_settled, 90)
        await self.events.until(is_quiet, FIRST_WORK_SECONDS)
        return await self._write(self.status.snapshot())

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
        with suppress(ZooError):  # FileExchange reports a missing or full disk.
            Folder(self.home.run, 0o600).write("status.json", whole.encode(), sync=False)
            for name, text in files.items():
                if self._written.get(name) != text or not self.shared.exists(f"state/{name}.json"):
                    self.shared.write(f"state/{name}.json", text.encode(), sync=False)
                    self._written[name] = text
            for name in self._written.keys() - files.keys():  # A soul that has left the fleet.
                del self._written[name]
                self.shared.remove(f"state/{name}.json")
