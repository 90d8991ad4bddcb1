"""Records what each call changes, by comparing its places before and after with the index. Its methods block.

A record is opened, on the disk, before its call may change anything. After a crash the open ones are closed in the
same way as after a call, so there is one path for both.

An overlay would tell a command's changes from the operator's exactly. But an ordinary user's overlay refuses to rename
a folder, needs a disk with extended attributes, and must not be edited from below while a turn's sandbox is open.
"""

import os
import stat
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from bridges.changes import disk, room
from bridges.changes.entry import Author, Change, Entry, Kind, above, is_folder, is_within, join, parent, same
from bridges.changes.guard import Guard, read_only_folders
from bridges.changes.mapped import MappedFiles
from bridges.changes.marks.writer import Witnessed, Writer
from bridges.changes.protected import Rules
from bridges.changes.store import ROW_BYTES, Record, Store, note_gap
from bridges.changes.tree import MAX_DEPTH, MOST_ENTRIES, Tree
from bridges.changes.work import Tell, Work, is_foreign, is_unsure, makers_of
from bridges.declare import MustAsk
from zoolib.errors import Denied, ZooError
from zoolib.folder import Missing
from zoolib.text import one_line

INDEX_SECONDS = 7 * 86400  # How long a folder's index outlasts its latest command.
IDLE_SECONDS = 600  # How long it stays in memory.
PROTECTED = "holds code that the operator's own programs run, so no soul may change it"


class Ledger:
    def __init__(self, store: Store, limit: Callable[[], int], now: Callable[[], float] = time.time) -> None:
        """`limit` gives the bytes that the store may hold."""
        self.store, self._limit, self._now = store, limit, now
        self.witness: Callable[[Path, Witnessed], object] = lambda root, changes: None  # Hears even of new times.
        self._trees: dict[Path, Tree] = {}
        self._open: dict[Path, list[Work]] = {}  # Each list is guarded by its tree's lock.
        self._lock, self._mapped = threading.Lock(), MappedFiles()
        self._routine_bytes = 0  # Recorded since the routine tasks were last trimmed.

    def tree(self, root: Path) -> Tree:
        with self._lock:
            self._open.setdefault(root, [])
            return self._trees.setdefault(root, Tree(root, self.store))

    @contextmanager
    def writing(
        self,
        author: Author,
        folder: str,
        root: Path,
        paths: Collection[str],
        tell: Tell,
        *,
        anyhow: bool = False,
        writer: Writer | None = None,
    ) -> Iterator[None]:
        """Record what the block does to these paths. With `anyhow` it runs even if that could not be undone."""
        rules = Rules(root)
        for path in paths:
            if ".git" in path.casefold().split("/") or rules.owner(path) is not None:
                raise Denied(f"{join(folder, path)} {PROTECTED}")
        tree = self.tree(root)
        with tree.lock:
            tree.verify(paths)
            work = self.begin(author, "write", folder, tree, paths, tell, anyhow=anyhow, writer=writer)
            with self.recording(work):
                yield

    @contextmanager
    def recording(self, work: Work) -> Iterator[None]:
        """End a write or an undo after the block. The caller holds the tree's lock."""
        try:
            yield
        finally:
            self._end(work)

    def begin(
        self,
        author: Author,
        kind: Kind,
        folder: str,
        tree: Tree,
        places: Collection[str],
        tell: Tell,
        *,
        anyhow: bool,
        writer: Writer | None,
    ) -> Work:
        """Keep the places as they are, and open a record. The caller holds the tree's lock."""
        self.close_cut(tree)
        self.settle(tree, places, author, kind)
        if not anyhow and (unkept := sorted(path for path in tree.unkept if is_within(path, places))):
            raise MustAsk(f"It could not be undone: {self._why_unkept(tree, folder, unkept)}")
        if not anyhow and kind == "command" and tree.is_full():
            raise MustAsk(f"It could not be undone: {self._why_unkept(tree, folder, [''])}")
        top_mode = os.stat(tree.root).st_mode if kind == "command" and "" in places else 0
        record = self.store.begin(author, kind, folder, tree.root, places, self._now())
        self._open[tree.root].append(work := Work(record, tell, writer, sees_all=not tree.is_full(), top_mode=top_mode))
        return work

    def read_only_folders(self, root: Path, places: Collection[str]) -> dict[str, int]:
        """Give the folders that a sandbox with these places must mount read-only, each with its inode."""
        with (tree := self.tree(root)).lock:
            tree.look(places, watch=True)
            return {path: entry.inode for path in read_only_folders(tree, places) if (entry := tree.get(path))}

    def begin_command(
        self,
        author: Author,
        folder: str,
        root: Path,
        places: Collection[str],
        tell: Tell,
        *,
        anyhow: bool = False,
        writer: Writer | None = None,
    ) -> Work:
        mapped = [path for path in self._mapped.beneath(root) if is_within(path, places)]
        with (tree := self.tree(root)).lock:
            if mapped:  # Else an undo would bring back these files as they were before the operator's writes.
                tree.verify_mapped(mapped)
            return self.begin(author, "command", folder, tree, places, tell, anyhow=anyhow, writer=writer)

    def guard(self, work: Work, *, anew: bool = False) -> None:
        """Put back what a running command has done to protected paths. It saves no other change."""
        with (tree := self.tree(work.record.root)).lock, self.store.adding(), suppress(Missing):
            if work in self._open[tree.root]:
                self._look(tree, work.record.places, watch=True, anew=anew)
                if anew:
                    rules, recent = Rules(tree.root), filter(work.covers, tree.changed_since(work.record.began))
                    tree.verify_mapped(path for path in recent if rules.owner(path) is not None)
                if anew or work.guarded_edits != tree.edits:
                    work.guarded_edits = tree.edits
                    self._save(tree, [], self._put_back(tree, work.covers, deleted=False))
                if work.sees_all and tree.is_full():
                    raise ZooError(f"{work.record.folder} has grown to {MOST_ENTRIES:,} entries")

    def catch_up(self, work: Work) -> None:
        """Record what a running command has changed so far."""
        with (tree := self.tree(work.record.root)).lock, suppress(Missing):
            if work in self._open[tree.root]:
                self.settle(tree, work.record.places, work.record.author, work.record.kind)

    def end_command(self, work: Work) -> None:
        with self.tree(work.record.root).lock:
            self._end(work)

    def recover(self, tell_of: Callable[[Record], Tell]) -> list[Record]:
        """Close the records that a crash has left open, and give them. Call it before anything else."""
        works = [Work(record, tell_of(record), is_cut=True) for record in self.store.open_records()]
        for work in works:
            note_gap(self.store.path)
            work.sees_all = not (tree := self.tree(work.record.root)).is_full()
            self._open[tree.root].append(work)
        for work in reversed(works):
            record = work.record
            with (tree := self.tree(record.root)).lock:
                if record.kind != "command":
                    with suppress(Missing):
                        tree.look(record.places)
                    for folder in {*map(parent, record.places), *filter(work.covers, tree.folders)}:
                        disk.sweep(tree.root, folder)
                self._end(work)
        return [work.record for work in works]

    def close_cut(self, tree: Tree) -> None:
        """Try again to close the records that a full disk, an absent folder or another error has left open."""
        for work in [work for work in self._open[tree.root] if work.is_cut]:
            self._end(work)

    def give_up(self, tree: Tree, is_meant: Callable[[Record], bool]) -> None:
        """Close such records with no further look at their folder. The caller holds the tree's lock."""
        for work in [work for work in self._open[tree.root] if work.is_cut and is_meant(work.record)]:
            self.store.end(work.record, work.record.alive)
            self._open[tree.root].remove(work)

    @property
    def has_cut(self) -> bool:
        return bool(self._trees_with_cut())

    def close_all_cut(self) -> None:
        for tree in self._trees_with_cut():
            with tree.lock, suppress(ZooError):
                self.close_cut(tree)

    def settle(self, tree: Tree, places: Collection[str], author: Author, kind: Kind) -> None:
        """Keep the places as they are now, and charge what has changed there to the calls that are under way."""
        places = set(places)
        folders = {folder for place in places for folder in above(place)}

        def covers(path: str) -> bool:
            return path in folders or is_within(path, places)

        self._look(tree, places, watch=kind == "command")
        with self.store.adding():
            refused = self._put_back(tree, covers, deleted=True)
            self._save(tree, tree.take(covers, partial(self._room_for, author, kind)), refused)

    def prune(self, before: float) -> None:
        """Forget the tasks that are older than `before`, and the indexes that no command needs."""
        for tree in self._trees_with_cut():
            with tree.lock:
                self.give_up(tree, lambda record: record.alive < before)
        tasks = self.store.usage()
        self.store.drop_tasks([*(task.task for task in tasks if task.latest < before), *room.beyond_share(tasks)])
        self._drop_indexes(self._now() - INDEX_SECONDS)
        self.store.collect()
        self._room_for(Author("", ""), "command", [0])  # The bound may have been lowered.
        for tree in self._idle_trees(list(self._trees)):
            if time.monotonic() - tree.used > IDLE_SECONDS:
                tree.unload()

    def close(self) -> None:
        for tree in self._trees.values():
            tree.unload()
        self.store.close()

    def _trees_with_cut(self) -> list[Tree]:
        with self._lock:
            return [self._trees[root] for root, works in self._open.items() if any(w.is_cut for w in list(works))]

    def _end(self, work: Work) -> None:
        """Close a record. It stays open while its folder is away, since a sandbox can still have written there."""
        record, tree = work.record, self.tree(work.record.root)
        try:
            require_present([record])
            if not (work.was_away and tree.is_replaced()):
                self.settle(tree, record.places, record.author, record.kind)
            self.store.end(record, self._now())
        except Exception as error:
            if work.writer:
                work.writer.is_cut = True
            if not work.is_cut:
                work.record, work.is_cut = replace(record, alive=self._now()), True
            if isinstance(error, Missing):
                work.was_away = True
                return
            raise
        self._open[tree.root].remove(work)
        tree.is_bounded = not any(each.sees_all for each in self._open[tree.root])
        if self._routine_bytes > room.ROUTINE_BYTES // 8:
            self._routine_bytes = 0
            if surplus := room.beyond_share(self.store.usage()):
                self.store.drop_tasks(surplus)
                self.store.collect()

    def _look(self, tree: Tree, places: Collection[str], *, watch: bool, anew: bool = False) -> None:
        """Bring the index up to date. The top folder has no entry in it to undo from, so its mode is put back."""
        works = self._open[tree.root]
        require_present(work.record for work in works)
        tree.is_bounded = not any(work.sees_all for work in works)  # Else a flood of files would hide a hook.
        with suppress(OSError):
            mode = os.stat(tree.root).st_mode
            if changed := [work for work in works if work.top_mode not in (0, mode)]:
                if work := next((work for work in changed if not work.has_rested()), None):
                    os.chmod(tree.root, stat.S_IMODE(work.top_mode))
                    self.store.save(tree.root, [], [(work.record.id, change := _mode_refused(work.top_mode, mode))])
                    work.tell([change])
                for each in changed:
                    each.top_mode = work.top_mode if work else mode
        tree.look(places, watch=watch, anew=anew)

    def _awake(self, tree: Tree) -> list[Work]:
        """Give the calls that may have made the unsaved changes. A write to mapped memory is found only later."""
        works = self._open[tree.root] if tree.was else []
        return [work for work in works if any(map(work.covers, tree.unheard)) or not work.has_rested()]

    def _put_back(self, tree: Tree, covers: Callable[[str], bool], *, deleted: bool) -> list[Change]:
        def is_suspect(path: str) -> bool:
            makers = makers_of(awake, tree, path) if covers(path) else []
            is_rewritten = path.endswith(".git/config")  # The operator's git does that, and keeps what was planted.
            return any(
                work.record.kind != "undo" and (is_rewritten or not is_foreign(work, tree, path, self._now()))
                for work in makers
            )

        if not (awake := self._awake(tree)):
            return []
        return Guard(tree, self.store, is_suspect, self._limit() - self.store.used()).put_back(deleted=deleted)

    def _save(self, tree: Tree, seen: Sequence[Change], refused: Sequence[Change]) -> None:
        made: dict[Work, list[Change]] = {}
        awake = self._awake(tree)
        for change in refused:
            for work in makers_of(awake, tree, change.path) or self._open[tree.root][-1:]:
                made.setdefault(work, []).append(change)
        for change in (change for change in seen if not same(change.before, change.after)):
            makers = makers_of(awake, tree, change.path)
            for task, work in {work.record.author.task: work for work in makers}.items():
                if change.before is None and is_foreign(work, tree, change.path, self._now()):
                    continue
                is_shared = any(other.record.author.task != task for other in makers)
                is_doubtful = is_shared or is_unsure(work, tree, change.path)
                made.setdefault(work, []).append(replace(change, mark="unsure") if is_doubtful else change)
        self._tell_witness(tree, awake, seen)
        entries = [(change.path, change.after) for change in seen if change.before != change.after]
        if entries or made:
            rows = [(work.record.id, change) for work, changes in made.items() for change in changes]
            self.store.save(tree.root, entries, rows)
        tree.saved(seen)
        for work, changes in made.items():
            if work.record.author.is_routine:
                self._routine_bytes += sum(ROW_BYTES + e.size for c in changes for e in (c.before, c.after) if e)
            work.tell(changes)

    def _tell_witness(self, tree: Tree, awake: Sequence[Work], seen: Sequence[Change]) -> None:
        witnessed = [
            (change, [writer for work in makers_of(awake, tree, change.path) if (writer := _writer_of(work))])
            for change in seen
            if any(work.covers(change.path) for work in self._open[tree.root]) and _has_moved(change)
        ]
        if witnessed:
            self.witness(tree.root, witnessed)

    def _room_for(self, author: Author, kind: Kind, sizes: list[int]) -> int:
        """Make room for files of these sizes as far as the rules allow, and give the room that there is."""
        limit = self._limit()
        wanted = sum(size + ROW_BYTES for size in sizes if size <= limit)
        if wanted > limit:  # They cannot all be kept, so nothing goes for them, and they leave room for others.
            return min(limit * 3 // 4 - self.store.used(), self.store.room_on_disk())
        limit += 2 * room.ROUTINE_BYTES if author.is_routine and kind == "write" else 0

        def lacking() -> int:
            return wanted - min(limit - self.store.used(), self.store.room_on_disk())

        if wanted and lacking() > 0:
            self.store.collect()
            if lacking() > 0 and self._drop_indexes(self._now()):
                self.store.collect()
            while tasks := room.first_of(room.dispensable(self.store.usage(), author, self._now()), lacking()):
                self.store.drop_tasks(tasks)
                self.store.collect()
        return wanted - lacking()

    def _drop_indexes(self, before: float) -> bool:
        """Drop the index of each idle folder that has had no command since then. Its next one makes it anew."""
        dropped = False
        for tree in self._idle_trees(root for root, latest in self.store.indexed().items() if latest <= before):
            self.store.drop_index(tree.root)
            tree.unload()
            dropped = True
        return dropped

    def _idle_trees(self, roots: Iterable[Path]) -> Iterator[Tree]:
        """Yield, locked, those of these trees that nobody uses."""
        for tree in map(self.tree, roots):
            with ExitStack() as stack:
                if tree.lock.acquire(blocking=False):
                    stack.callback(tree.lock.release)
                    if not self._open[tree.root]:
                        yield tree

    def _why_unkept(self, tree: Tree, folder: str, paths: Sequence[str]) -> str:
        path, more = one_line(join(folder, paths[0])), f" and {len(paths) - 1:,} more" if paths[1:] else ""
        if not paths[0] or is_folder(tree.get(paths[0])):
            return f"{path} lies past the limits of {MOST_ENTRIES:,} entries and {MAX_DEPTH} levels."
        if self.store.room_on_disk() < self._limit() - self.store.used():
            return f"the disk has no room for a copy of {path}{more}."
        return f"no copy of {path}{more} can be kept within changes.max_mb."


def require_present(records: Iterable[Record]) -> None:
    """Refuse to take a bare mount point for the folder of these records, emptied."""
    for record in records:
        if disk.has_left(record.root, record.top):
            task = record.author.task
            way_on = f"zoo undo {task if task.startswith('run-') else task[:8]} --force"
            raise Missing(f"the folder {record.folder} went away; attach its disk, or go on with `{way_on}`")


def _writer_of(work: Work) -> Writer | None:
    """Give a call's writer. That of a cut call has no keys, since its files get their labels in another way."""
    return Writer((), task=work.record.author.task) if work.is_cut else work.writer


def _mode_refused(old: int, new: int) -> Change:
    return Change("", Entry(old), Entry(new), "refused")


def _has_moved(change: Change) -> bool:
    """Whether anything differs, if only a time, which can carry data too."""
    before, after = (entry and entry._replace(changed=abs(entry.changed)) for entry in (change.before, change.after))
    return before != after
