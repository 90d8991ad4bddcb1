"""Keeps a private home for each soul's commands: for environments and caches, bounded, and in no backup.

coreutils measure and remove a home, since they follow no link and manage folders of any depth.
"""

import asyncio
import os
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE

from bridges.host.api import Config, Roster
from bridges.host.sandboxes import PATH, Mount
from bridges.host.service import Service
from bridges.shell.api import HomeInfo, HomesApi
from bridges.shell.settings import ShellSettings
from zoolib.errors import UsageError, ZooError, in_words

HOME = "/home/soul"
LOOK_SECONDS = 2  # Between two measurements at least. A large home is measured less often.


@dataclass
class Stay:
    """One sandbox's use of a home."""

    soul: str
    mount: Mount
    size: int  # At the start.
    note: str = ""  # For the model, if the home is too full.


@dataclass(eq=False)
class Homes(Service, HomesApi):
    settings: Config[ShellSettings]
    roster: Config[Roster]
    root: Path

    def __post_init__(self) -> None:
        self._users = Counter[str]()
        self._clearing = asyncio.Lock()

    @asynccontextmanager
    async def stay(self, soul: str) -> AsyncIterator[Stay]:
        """Lend a soul's home to a sandbox. One that is over its limit may only shrink, and at twice that is frozen."""
        async with self._clearing:
            self._users[soul] += 1
        try:
            home, size = self.root / soul, 0
            try:
                self.root.mkdir(0o700, parents=True, exist_ok=True)
                home.mkdir(0o700, exist_ok=True)
                home.chmod(0o700)
                os.utime(home)
                if os.listdir(home):
                    size = await _size(home, unlock=True)
            except OSError as error:
                raise ZooError(f"the home of {soul} cannot be used: {in_words(error)}") from None
            is_frozen = size > 2 * self._limit
            fix = f"is read-only until the operator runs `zoo homes clear {soul}`" if is_frozen else "must shrink"
            note = f"{self._excess(size)}, so it {fix}" if size > self._limit else ""
            yield Stay(soul, Mount(home, HOME, not is_frozen), size, note)
        finally:
            self._users[soul] -= 1

    async def overflow(self, stay: Stay) -> str:
        """Wait until the home has grown past its limit, and say so."""
        pause: float = LOOK_SECONDS
        while True:
            await asyncio.sleep(pause)
            began = time.monotonic()
            if (size := await _size(stay.mount.source)) > max(self._limit, stay.size):
                return f"{self._excess(size)}, so all its processes were killed; delete something in {HOME}"
            pause = max(LOOK_SECONDS, 20 * (time.monotonic() - began))

    async def homes(self) -> list[HomeInfo]:
        return [await self._info(soul) for soul in self._souls()]

    async def clear_home(self, soul: str) -> HomeInfo:
        soul = soul if soul in self._souls() else self.roster().soul_named(soul)
        async with self._clearing:
            if self._users[soul]:
                raise UsageError(f"a command of {soul} is using its home; wait, or run `zoo stop {soul}` first")
            info, home = await self._info(soul), self.root / soul
            await _run("chmod", "-R", "u+rwX", home)  # Go, for one, makes its cache read-only.
            await _run("rm", "-rf", home)
            if home.exists():
                raise ZooError(f"a part of {home} could not be removed")
        return info

    async def prune(self, before: float) -> None:
        for soul in set(self._souls()) - self.roster().souls.keys():
            with suppress(OSError, ZooError):
                if (self.root / soul).stat().st_mtime < before:
                    await self.clear_home(soul)

    @property
    def _limit(self) -> int:
        return self.settings().home_mb << 20

    def _excess(self, size: int) -> str:
        return f"the home holds {size >> 20:,} MiB, and shell.home_mb allows {self.settings().home_mb:,}"

    def _souls(self) -> list[str]:
        return sorted(home.name for home in self.root.glob("*") if home.is_dir())

    async def _info(self, soul: str) -> HomeInfo:
        home = self.root / soul
        return {"soul": soul, "path": str(home), "bytes": await _size(home), "limit": self._limit}


async def _size(home: Path, *, unlock: bool = False) -> int:
    """Give the bytes that a home takes on its disk. With `unlock`, a folder that cannot be read hides none."""
    status, output = await _run("du", "-skx", home)
    if status and unlock:
        await _run("chmod", "-R", "u+rX", home)
        return await _size(home)
    return int(output.split()[0]) << 10 if output else 0


async def _run(*command: str | Path) -> tuple[int, bytes]:
    process = await asyncio.create_subprocess_exec(
        *command, stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL, env={"PATH": ":".join(PATH)}
    )
    try:
        output, _ = await process.communicate()
        return await process.wait(), output
    finally:
        with suppress(ProcessLookupError):
            process.kill()
