"""Records what the commands of one sandbox change. Its records are open only while a process of it is alive."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from contextvars import Context
from dataclasses import dataclass
from pathlib import Path

from bridges.changes.entry import Author, Change, is_folder, is_within, join
from bridges.changes.guard import LIFTED
from bridges.changes.ledger import PROTECTED, Ledger
from bridges.changes.marks.exposure import Exposure
from bridges.changes.marks.writer import Writer
from bridges.changes.tree import MAX_DEPTH
from bridges.changes.turns import Turns
from bridges.changes.work import Work
from bridges.host.sandboxes import Mount
from zoolib.errors import ZooError
from zoolib.text import one_line

LOOK_SECONDS = 0.1  # Between two looks at the protected paths. A tree that takes long to scan gets fewer.
SCAN_SECONDS = 2  # Between two that ask no watch, which hears nothing of a write to mapped memory.
ALIVE_SECONDS = 0.5
MOST_PUT_BACK = 5  # For one path. Then the sandbox is ended.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Area:
    """What a sandbox may write in one top folder."""

    folder: str
    root: Path
    places: Mapping[str, str]  # Each with its path in the sandbox.
    read_only: Mapping[str, int]

    def overlaps(self, other: "Area") -> bool:
        pairs = ((self.places, other.places), (other.places, self.places))
        return self.root == other.root and any(is_within(place, those) for these, those in pairs for place in these)

    def mounts(self) -> list[Mount]:
        return [
            Mount(self.root, join(target, path.removeprefix(place).lstrip("/")), False, path)
            for place, target in self.places.items()
            for path in self.read_only
            if is_within(path, [place])
        ]


@dataclass(eq=False)
class Session:
    ledger: Ledger
    turns: Turns
    author: Author
    areas: Sequence[Area]
    exposure: Exposure
    is_approved: bool
    tell: Callable[[str, Sequence[Change]], None]  # Hears of changes on the event loop, with their top folder's name.
    # Whoever opens the sandbox sets these two. See `Sandbox.activity` and `Sandbox.end`.
    activity: Callable[[], object] = object
    end_sandbox: Callable[[str], None] = lambda why: None

    def __post_init__(self) -> None:
        self._loop, self._lock = asyncio.get_running_loop(), asyncio.Lock()
        self._calls = 0
        self._watcher: asyncio.Task[None] | None = None
        self._resting: object = None  # The sandbox's activity at a moment since which all its changes were saved.
        self._works: list[Work] = []
        self._put_back, self._news = Counter[str](), set[str]()
        self._has_lifted = False

    def mounts(self) -> list[Mount]:
        """Give the mounts that the sandbox needs after its folders, which keep protected ones read-only."""
        return [mount for area in self.areas for mount in area.mounts()]

    @asynccontextmanager
    async def command(self) -> AsyncIterator[None]:
        """Start programs only within this block. It raises `MustAsk` if what they change could not be undone."""
        self._calls += 1
        try:
            await asyncio.shield(self._begin())
            yield
        finally:
            self._calls -= 1
            await asyncio.shield(self.catch_up())

    async def catch_up(self) -> None:
        """Record what has changed so far, and close the records if no process is left."""
        async with self._lock:
            if self._watcher and not self._calls and self.activity() is None:
                await self._end()
            for work in self._works:
                await asyncio.to_thread(self.ledger.catch_up, work)
            if self._watcher:
                await self.exposure.refresh()

    async def close(self) -> None:
        """Close the records, now that the sandbox has ended."""
        async with self._lock:
            await self._end()

    def news(self) -> str:
        """Tell the model which paths were put back or moved up since it last asked."""
        paths, self._news = sorted(self._news), set()
        named = ", ".join(paths[:5]) + (f" and {len(paths) - 5:,} more" if paths[5:] else "")
        notes = [f"Put back: {named}. Such a path {PROTECTED}."] if paths else []
        if any("/.git/" not in path for path in paths):
            notes.append("If git now shows one as changed, commit none of that: `git update-index --skip-worktree` it.")
        if self._has_lifted:
            self._has_lifted = False
            notes.append(f"No folder may lie more than {MAX_DEPTH} levels deep, so such were moved up, as {LIFTED}*.")
        return " ".join(notes)

    async def _begin(self) -> None:
        async with self._lock:
            if self._watcher:
                for work in self._works:  # What the operator has saved while the sandbox rested is still theirs.
                    await asyncio.to_thread(self.ledger.catch_up, work)
                return
            await self.turns.begin(self, self.author, self._overlaps, is_approved=self.is_approved)
            self._watcher, self._resting = asyncio.create_task(self._watch(), context=Context()), None
            try:
                writer = self.exposure.prepare()
                try:
                    for area in self.areas:
                        self._works.append(await asyncio.to_thread(self._open, area, writer))
                finally:
                    await self.exposure.label_run()  # Even a refusal names a file.
                await self.exposure.begin()
            except BaseException:
                await self._end()
                raise

    def _open(self, area: Area, writer: Writer) -> Work:
        def tell(changes: Sequence[Change]) -> None:
            self._loop.call_soon_threadsafe(self._hear, area.folder, changes)

        work = self.ledger.begin_command(
            self.author, area.folder, area.root, area.places, tell, anyhow=self.is_approved, writer=writer
        )
        work.read_only, work.has_rested = area.read_only, self._has_rested
        return work

    async def _end(self) -> None:
        watcher, self._watcher, works, self._works = self._watcher, None, self._works, []
        try:
            await asyncio.to_thread(self._close, works)
            await self.exposure.refresh()
        except asyncio.CancelledError:  # Prime is ending, and will not hear of the last changes.
            self.exposure.note_cut()
            raise
        finally:
            self.exposure.end()
            self.turns.end(self)
            if watcher:
                watcher.cancel()

    def _close(self, works: Sequence[Work]) -> None:
        if works:
            try:
                self.ledger.end_command(works[0])
            finally:
                self._close(works[1:])

    async def _watch(self) -> None:
        """Guard the protected paths while the sandbox works. While it rests, save what others change as theirs."""
        pause, last, scanned, noted = LOOK_SECONDS, None, time.monotonic(), time.monotonic()
        at_scan = object()  # The activity at the latest scan. While it holds, there is nothing new for one to find.
        while True:
            await asyncio.sleep(pause)
            began = time.monotonic()
            try:
                now = await asyncio.to_thread(self.activity)
                if now is None and not self._calls:
                    await asyncio.shield(self.catch_up())
                if anew := now != at_scan and began - scanned > max(SCAN_SECONDS, 10 * pause):
                    scanned, at_scan = began, now
                await asyncio.to_thread(self._look, list(self._works), now, is_resting=now == last, anew=anew)
                if began - noted > ALIVE_SECONDS:
                    await asyncio.to_thread(self.ledger.store.note_alive, [w.record for w in self._works], time.time())
                    self.exposure.follow_clock()
                    noted = began
            except (OSError, ZooError) as error:
                log.warning("changes could not be followed: %s", error)
                self.end_sandbox(f"its changes could not be recorded, so it was killed: {error}")
                return
            pause, last = max(LOOK_SECONDS, 2 * (time.monotonic() - began)), now

    def _look(self, works: Sequence[Work], activity: object, *, is_resting: bool, anew: bool) -> None:
        for work in works:
            if anew or not is_resting:
                self.ledger.guard(work, anew=anew)
            if is_resting:
                self.ledger.catch_up(work)
        if is_resting and works:
            self._resting = activity

    def _has_rested(self) -> bool:
        return self._resting is not None and self.activity() == self._resting

    def _overlaps(self, other: object) -> bool:
        return isinstance(other, Session) and any(mine.overlaps(area) for mine in self.areas for area in other.areas)

    def _hear(self, folder: str, changes: Sequence[Change]) -> None:
        for change in (change for change in changes if change.mark == "refused"):
            if change.before is None and is_folder(change.after):
                self._has_lifted = True
                continue
            self._news.add(path := one_line(join(folder, change.path)))
            self._put_back[path] += 1
            if self._put_back[path] >= MOST_PUT_BACK:
                self.end_sandbox(f"it kept changing {path}, which is protected, so it was killed")
        self.tell(folder, changes)
