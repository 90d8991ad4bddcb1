"""Notices when a root's disk goes or comes back."""

import asyncio
import os
from pathlib import Path
from typing import TYPE_CHECKING

from bus.clock import until_tick
from prime import disks
from prime.part import Part
from prime.parts.mail import Mail
from prime.setup import make_shared_folders

if TYPE_CHECKING:
    from prime.zoo import Zoo

LOOK_SECONDS = 2
_VITAL = ("private", "kapnet")
_DISK_OF = {"wiki": "shared_rw", "store": "shared_rw", "reference": "shared_ro"}


class Disks(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        self._away = disks.away(zoo.home, zoo.roots)
        self._stamps: list[object] = []

    def keep_waiting(self, soul: str) -> bool:
        """Whether the soul's scheduled work needs a disk that is away. It is caught up when the disk is back."""
        granted = self.zoo.grants.scope(soul, "files") or {}
        return any(_DISK_OF.get(path.split("/")[0]) in self._away for path in granted)

    async def serve(self) -> None:
        self._report()
        while True:
            before, self._away = self._away, await asyncio.to_thread(self._look)
            if self._away != before:
                self._report()
                self.zoo.part(Mail).reload()
            await asyncio.sleep(until_tick(LOOK_SECONDS))

    def _look(self) -> dict[str, Path]:
        home, roots = self.zoo.home, self.zoo.roots
        before, self._stamps = self._stamps, list(map(_stamp, vars(roots).values()))
        if self._stamps == before and all(before) and not self._away:
            return {}
        away = disks.away(home, roots)
        if "shared_rw" not in away and not disks.is_known(home, roots, "shared_rw"):  # Attached for the first time.
            roots.shared_rw.mkdir(parents=True, exist_ok=True)
            make_shared_folders(roots, self.zoo.settings, afresh=True)
            disks.remember(home, roots, ["shared_rw"])
        return away

    def _report(self) -> None:
        for name, path in vars(self.zoo.roots).items():
            if name not in self._away:
                self.zoo.alerts.clear(f"disk:{name}")
            elif name in _VITAL:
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
