"""The one way by which a tool or a command changes a granted folder."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from bridges.authority.audit import Audit
from bridges.authority.grants import Grants
from bridges.changes import undo
from bridges.changes.api import ChangesApi, Undone
from bridges.changes.entry import Author, Change, join
from bridges.changes.ledger import Ledger
from bridges.changes.marks.exposure import Exposure
from bridges.changes.marks.service import Marks
from bridges.changes.marks.survey import Place
from bridges.changes.marks.writer import Writer
from bridges.changes.session import Area, Session
from bridges.changes.settings import ChangeSettings
from bridges.changes.store import Record, Store
from bridges.changes.turns import Turns
from bridges.changes.work import Tell
from bridges.declare import Call
from bridges.files.capability import WRITERS
from bridges.host.api import Config
from bridges.host.events import Topic
from bridges.host.sandboxes import Mount
from bridges.host.service import Service
from bridges.run import Run
from bus.log import SignalLog
from bus.signal import OPERATOR
from zoolib.clock import until_tick
from zoolib.errors import ZooError
from zoolib.folder import Folder, split
from zoolib.text import counted, one_line, visible

RETRY_SECONDS = 5

R = TypeVar("R")


@dataclass(frozen=True)
class Changed:
    """What one call has changed in one top folder, since this was last told. Paths start with the folder's name."""

    run: Run
    written: Mapping[str, int]  # Files and links, each with its `st_ctime_ns`, by which a later edit shows.
    removed: Sequence[str]
    folders: Sequence[str]  # Made, or given another mode.
    is_approved: bool


@dataclass(eq=False)
class Changes(Service, ChangesApi):
    settings: Config[ChangeSettings]
    path: Path  # Of the store.
    folders: Mapping[str, Folder]
    signals: SignalLog
    grants: Grants
    audit: Audit
    marks: Marks

    def __post_init__(self) -> None:
        self.changed: Topic[Changed] = Topic()  # Each change of a soul's, whatever made it.
        self.turns = Turns()
        self._opening: asyncio.Task[Ledger] | None = None
        self.changed.listen(_note_in_run)

    async def serve(self) -> None:
        """Close the records that a crash has left open, and then those that must wait for a disk."""
        while True:
            if self.path.exists() and (ledger := await self._ledger()).has_cut:
                await asyncio.to_thread(ledger.close_all_cut)
            await asyncio.sleep(until_tick(RETRY_SECONDS))

    async def prune(self, before: float) -> None:
        if self._opening:
            await asyncio.to_thread((await self._ledger()).prune, before)
        replacing = self.marks.store.replacing_tasks()
        undoable = await asyncio.to_thread((await self._ledger()).store.tasks) if replacing else set()
        for task in replacing - undoable:
            self.marks.store.forget_replaced(task)

    def must_ask(self, call: Call) -> str:
        """Say why the caller's commands wait: they could do what its `approve` list holds back."""
        for grant in self.grants.live(call.run.holder, "files"):
            held = [method for method in WRITERS if self.grants.needs_approval(grant, method)]
            if held and "rw" in grant.scope.values() and not grant.is_metered:
                return f"A command can change files, and {held[0]} needs approval."
        return ""

    async def write(self, call: Call, paths: Sequence[str], act: Callable[[], R], keeps: bool = False) -> R:
        """Run `act` in a thread, and record what it does to these paths, which lie in one top folder.

        What it writes gets the run's labels, and with `keeps` those of the first path as well.
        It raises `Denied` for a protected path, and `MustAsk` if the change could not be undone.
        """
        ledger, author, folder = await self._ledger(), self._author(call.run), split(paths[0])[0]
        root, inner = self.folders[folder].root, ["/".join(split(p)[1:]) for p in paths if split(p)[0] == folder]
        if not all(inner):
            raise ZooError("that path names a folder; name a file in it")
        tell = self._from_thread(call.run, folder, is_approved=call.approved)

        def record(writer: Writer) -> R:
            with ledger.writing(author, folder, root, inner, tell, anyhow=call.approved, writer=writer):
                return act()

        async def labelled() -> R:
            places = [self.marks.top(root, folder).at(path) for path in inner]
            async with self.marks.writing(call.run.seen, author.task, places, keeps) as writer:
                return await asyncio.to_thread(record, writer)

        await self.turns.begin(record, author, is_approved=call.approved)
        writing = asyncio.create_task(labelled())
        writing.add_done_callback(lambda _: self.turns.end(record))
        return await asyncio.shield(writing)

    @asynccontextmanager
    async def session(self, call: Call, mounts: Sequence[Mount], home: Path | None = None) -> AsyncIterator[Session]:
        """Follow a sandbox with these granted folders and this home. It must have ended before the block does."""
        ledger, areas = await self._ledger(), []
        for root in dict.fromkeys(mount.source for mount in mounts if mount.writable):
            places = {mount.beneath: mount.target for mount in mounts if mount.writable and mount.source == root}
            read_only = await asyncio.to_thread(ledger.read_only_folders, root, places)
            areas.append(Area(self._name_of(root), root, places, read_only))
        tell = partial(self._tell, call.run, is_approved=call.approved)
        author, shown = self._author(call.run), dict[bool, list[Place]]({False: [], True: []})
        for mount in mounts:
            shown[mount.writable].append(self.marks.top(mount.source, self._name_of(mount.source)).at(mount.beneath))
        exposure = Exposure(self.marks, call.run.seen, author.task, shown[False], shown[True], home)
        session = Session(ledger, self.turns, author, areas, exposure, call.approved, tell)
        try:
            yield session
        finally:
            await asyncio.shield(session.close())

    async def record_changes(self) -> None:
        await self._ledger()
        for session in [work for work in self.turns.under_way if isinstance(work, Session)]:
            await asyncio.shield(session.catch_up())

    async def undo(self, task: str, keep: list[str] | None = None, force: bool = False, redo: bool = False) -> Undone:
        await self.record_changes()
        ledger = await self._ledger()
        keys = await asyncio.to_thread(undo.keys_of, ledger.store, self.marks, task)
        with self.marks.undoing(task, keys) as writer:
            act = partial(undo.undo, ledger, task, keep=keep or (), force=force, redo=redo, writer=writer)
            done = await asyncio.to_thread(act)
        if done["undone"]:
            detail = f"task {task[:8]}: {counted(done['undone'], 'path')}{', by force' if force else ''}"
            self.audit.record(OPERATOR, "redone" if redo else "undone", "files", "", detail)
        return done

    async def _ledger(self) -> Ledger:
        """Give the ledger, once the records that a crash left open are closed."""
        if self._opening is None or (self._opening.done() and self._opening.exception()):
            self._opening = asyncio.create_task(asyncio.to_thread(self._open, asyncio.get_running_loop()))
        return await asyncio.shield(self._opening)

    def _open(self, loop: asyncio.AbstractEventLoop) -> Ledger:
        def tell_of(record: Record) -> Tell:
            who = record.author
            if record.kind == "undo":
                return lambda changes: None
            run = Run(who.run, who.soul, who.task, helper=who.helper)
            return self._from_thread(run, record.folder, loop, is_approved=False)

        ledger = Ledger(Store(self.path), lambda: self.settings().max_mb << 20)
        ledger.witness = lambda root, changes: loop.call_soon_threadsafe(self.marks.witness, root, changes)
        ledger.recover(tell_of)
        return ledger

    def _name_of(self, root: Path) -> str:
        for name in self.folders:
            with suppress(ZooError):  # Another folder is closed.
                if self.folders[name].root == root:
                    return name
        raise ZooError(f"the folder {root.name} has just been removed")

    def _author(self, run: Run) -> Author:
        """Name who makes a change. A duty that only heard of a task is no part of it, and counts as one by itself."""
        task = f"run-{run.id}" if run.is_routine and not run.serves else run.thread
        return Author(task, run.soul, run.id, run.helper, run.is_routine or not self.signals.is_private(run.thread))

    def _from_thread(
        self, run: Run, folder: str, loop: asyncio.AbstractEventLoop | None = None, *, is_approved: bool
    ) -> Tell:
        tell = partial(self._tell, run, folder, is_approved=is_approved)
        return partial((loop or asyncio.get_running_loop()).call_soon_threadsafe, tell)

    def _tell(self, run: Run, folder: str, changes: Sequence[Change], *, is_approved: bool) -> None:
        written, removed, folders, refused = dict[str, int](), list[str](), list[str](), list[str]()
        for change in changes:
            path = join(folder, change.path)
            if change.mark == "refused":
                refused.append(path)
            elif change.after is None:
                removed.append(path)
            elif change.after.is_folder:
                folders.append(path)
            else:
                written[path] = abs(change.after.changed)
        if refused:
            detail = f"put back {counted(len(refused), 'protected path')}: {one_line(', '.join(refused[:20]), 500)}"
            self.audit.record(run.soul, "denied", "files", "", detail, run.id)
        if written or removed or folders:
            self.changed.publish(Changed(run, written, removed, folders, is_approved))


def _note_in_run(changed: Changed) -> None:
    """Keep the list of the files that a run has written. It leaves git's own out."""
    run = changed.run
    if run.files and (removed := set(changed.removed)):
        run.files[:] = [path for path in run.files if path not in removed]
    for path in [path for path in changed.written if "/.git/" not in path][:1000]:
        run.wrote(visible(path))
