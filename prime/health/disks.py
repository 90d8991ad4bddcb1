"""Notices when a root's disk goes, comes back or fills up, and when the database is taken from under Prime."""

import asyncio
import os
from dataclasses import dataclass
from pathlib import Path

from bridges.authority.grants import Grants
from bridges.host.alerts import Alerts
from bridges.host.api import Config
from bridges.host.events import Events
from bridges.host.paths import Home, Roots
from bridges.host.service import Service
from prime.broker.files import FileExchange
from prime.home import disks, losses, remedies
from prime.home.setup import make_shared_folders
from prime.settings.schema import Settings
from zoolib.clock import until_tick
from zoolib.errors import ZooError

LOOK_SECONDS = 2
_DISK_OF = {"wiki": "shared_rw", "store": "shared_rw", "reference": "shared_ro"}


@dataclass(eq=False)
class Disks(Service):
    settings: Config[Settings]
    home: Home
    roots: Roots
    tasks: asyncio.TaskGroup
    events: Events
    alerts: Alerts
    grants: Grants
    files: FileExchange

    def __post_init__(self) -> None:
        self._away = disks.away(self.home, self.roots)
        self._lacking = set(self._away)  # The roots that are away or full.
        self._closed: str | None = None  # The cure for a new shared disk that is attached, but cannot be written.
        self._stamps: list[object] = []
        self._looking = asyncio.Lock()
        self._database = os.stat(self.roots.database)

    def has_lost_database(self) -> bool:
        """Whether the file that Prime has open has been removed or replaced, on a disk that is still there."""
        try:
            return not os.path.samestat(self._database, os.stat(self.roots.database))
        except OSError:
            return os.path.exists(self.roots.private / losses.CHECKPOINT)

    def keep_waiting(self, soul: str) -> bool:
        """Whether the soul needs a disk that is away or full. Its slots and notices then wait for that disk."""
        granted = self.grants.scope(soul, "files") or {}
        return any(_DISK_OF.get(path.split("/")[0]) in self._lacking for path in granted)

    async def may_have_failed(self, soul: str) -> bool:
        """Whether a disk, and not the soul, may be why its run has just failed."""
        was_lacking = self.keep_waiting(soul)
        await self.update()
        return was_lacking or self.keep_waiting(soul)

    async def serve(self) -> None:
        self._report()
        while True:
            await self.update()
            await asyncio.sleep(until_tick(LOOK_SECONDS))

    async def update(self) -> None:
        """Look at the disks now."""
        async with self._looking:
            before = self._away, self._lacking, self._closed
            self._away, is_shared_full, obstacle = await asyncio.to_thread(self._look)
        self._lacking = set(self._away) | ({"shared_rw"} if is_shared_full else set())
        if obstacle:
            self.tasks.create_task(_end_prime(obstacle))
        if (self._away, self._lacking, self._closed) != before:
            self._report()
            self.files.configure()
            self.events.changed.publish(None)

    def _look(self) -> tuple[dict[str, Path], bool, str | None]:
        obstacle = disks.lack_of_room(self.home, self.roots, disks.ROOM_TO_RUN)
        if self.has_lost_database() or losses.is_gone(self.roots.database):
            obstacle = f"{self.roots.database} is no longer the database that Prime opened"
        return self._find_away(), disks.is_full(self.roots.shared_rw), obstacle

    def _find_away(self) -> dict[str, Path]:
        before, self._stamps = self._stamps, list(map(_stamp, vars(self.roots).values()))
        if self._stamps == before and all(before) and not self._away:
            return {}
        away, self._closed = disks.away(self.home, self.roots), None
        is_newly_attached = "shared_rw" not in away and not disks.is_known(self.home, self.roots, "shared_rw")
        if is_newly_attached:
            try:
                self.roots.shared_rw.mkdir(parents=True, exist_ok=True)
                make_shared_folders(self.roots, self.settings(), afresh=True)
                disks.remember(self.home, self.roots, ["shared_rw"])
            except (OSError, ZooError):  # A disk that cannot be written is as good as away.
                self._closed = remedies.for_closed(self.roots.shared_rw)
                return away | {"shared_rw": self.roots.shared_rw}
        return away

    def _report(self) -> None:
        if "shared_rw" in self._lacking - self._away.keys():
            text = f"No space is left on the disk of {self.roots.shared_rw}. Work that needs it waits; free some."
            self.alerts.hold("full:shared_rw", text, fault=True)
        else:
            self.alerts.clear("full:shared_rw")
        if self._closed:
            self.alerts.hold("closed:shared_rw", f"{self._closed}.", fault=True)
        else:
            self.alerts.clear("closed:shared_rw")
        for name, path in vars(self.roots).items():
            if name not in self._away:
                self.alerts.clear(f"disk:{name}")
            elif name in disks.VITAL:
                self.tasks.create_task(_end_prime(disks.describe(name, path)))
            elif name != "shared_rw":  # FileExchange reports that one.
                self.alerts.hold(f"disk:{name}", f"The Zoo waits: {disks.describe(name, path)}.", fault=True)


def _stamp(root: Path) -> object:
    """Give a value that changes when a root is emptied, or its disk comes or goes. It is None for a missing root."""
    try:
        info = os.stat(root)
    except OSError:
        return None
    return info.st_dev, info.st_ino, info.st_ctime_ns


async def _end_prime(why: str) -> None:
    """End Prime. The next one waits for the disk, and then opens the database anew."""
    raise disks.DiskAway(why)
