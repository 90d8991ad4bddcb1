"""Notices when a root's disk goes, comes back or fills up, and when the database is taken from under Prime."""

import asyncio
import os
from pathlib import Path
from typing import TYPE_CHECKING

from bus.clock import until_tick
from identities.errors import ZooError
from prime import disks, losses
from prime.part import Part
from prime.parts.mail import Mail
from prime.setup import make_shared_folders

if TYPE_CHECKING:
    from prime.zoo import Zoo

LOOK_SECONDS = 2
_DISK_OF = {"wiki": "shared_rw", "store": "shared_rw", "reference": "shared_ro"}


class Disks(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        self._away = disks.away(zoo.home, zoo.roots)
        self._lacking = set(self._away)  # The roots that are away or full.
        self._stamps: list[object] = []
        self._looking = asyncio.Lock()
        self._database = os.stat(zoo.roots.database)

    def has_lost_database(self) -> bool:
        """Whether the file that Prime has open has been removed or replaced, on a disk that is still there."""
        try:
            return not os.path.samestat(self._database, os.stat(self.zoo.roots.database))
        except OSError:
            return os.path.exists(self.zoo.roots.private / losses.CHECKPOINT)

    def keep_waiting(self, soul: str) -> bool:
        """Whether the soul needs a disk that is away or full. Its slots and notices then wait for that disk."""
        granted = self.zoo.grants.scope(soul, "files") or {}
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
            before = self._away, self._lacking
            self._away, is_shared_full, obstacle = await asyncio.to_thread(self._look)
        self._lacking = set(self._away) | ({"shared_rw"} if is_shared_full else set())
        if obstacle:
            self.zoo.tasks.create_task(_end_prime(obstacle))
        if (self._away, self._lacking) != before:
            self._report()
            self.zoo.part(Mail).reload()
            self.zoo.events.changed.publish(None)

    def _look(self) -> tuple[dict[str, Path], bool, str | None]:
        home, roots = self.zoo.home, self.zoo.roots
        obstacle = disks.lack_of_room(home, roots, disks.ROOM_TO_RUN)
        if self.has_lost_database() or losses.is_gone(roots.database):
            obstacle = f"{roots.database} is no longer the database that Prime opened"
        return self._find_away(), disks.is_full(roots.shared_rw), obstacle

    def _find_away(self) -> dict[str, Path]:
        home, roots = self.zoo.home, self.zoo.roots
        before, self._stamps = self._stamps, list(map(_stamp, vars(roots).values()))
        if self._stamps == before and all(before) and not self._away:
            return {}
        away = disks.away(home, roots)
        if "shared_rw" not in away and not disks.is_known(home, roots, "shared_rw"):  # Attached for the first time.
            try:
                roots.shared_rw.mkdir(parents=True, exist_ok=True)
                make_shared_folders(roots, self.zoo.settings, afresh=True)
                disks.remember(home, roots, ["shared_rw"])
            except (OSError, ZooError):  # A disk that cannot be written is as good as away.
                return away | {"shared_rw": roots.shared_rw}
        return away

    def _report(self) -> None:
        if "shared_rw" in self._lacking - self._away.keys():
            text = f"No space is left on the disk of {self.zoo.roots.shared_rw}. Work that needs it waits; free some."
            self.zoo.alerts.hold("full:shared_rw", text, fault=True)
        else:
            self.zoo.alerts.clear("full:shared_rw")
        for name, path in vars(self.zoo.roots).items():
            if name not in self._away:
                self.zoo.alerts.clear(f"disk:{name}")
            elif name in disks.VITAL:
                self.zoo.tasks.create_task(_end_prime(disks.describe(name, path)))
            elif name != "shared_rw":  # The mail part reports that one.
                self.zoo.alerts.hold(f"disk:{name}", f"The Zoo waits: {disks.describe(name, path)}.", fault=True)


def _stamp(root: Path) -> object:
    """It changes when a root is emptied, or its disk comes or goes. None for one that is missing."""
    try:
        info = os.stat(root)
    except OSError:
        return None
    return info.st_dev, info.st_ino, info.st_ctime_ns


async def _end_prime(why: str) -> None:
    """The next Prime waits for the disk, and then opens the database anew."""
    raise disks.DiskAway(why)
