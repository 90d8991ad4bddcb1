"""Gives a run the labels of the files that it reads, and gives its own to those that it writes."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import TypeVar

from bridges.changes.entry import Entry, above, is_folder, is_within, outermost
from bridges.changes.marks.store import Mark, MarkStore
from bridges.changes.marks.survey import Place, Survey, digest_of, mark_for
from bridges.changes.marks.writer import Witnessed, Writer, overlap
from bridges.files.capability import Reach
from bridges.files.scope import ROOTS
from bridges.files.service import TopFolders
from bridges.run import Seen
from bus.labels import NONE, Labels, private
from zoolib.folder import TEMPORARY_PREFIX, split

MOST_MARKS = 300_000  # Past them, a new file is private, and its folder as a whole bears its `outside`.
MOST_CUT = 32  # Writers that cannot be settled yet. Further ones are joined.

R = TypeVar("R")


@dataclass(eq=False)
class Marks:
    store: MarkStore
    folders: TopFolders

    def __post_init__(self) -> None:
        self._own = {self.folders[name].root: name for name in ROOTS if name in self.folders}
        self._readers: dict[object, tuple[Collection[str], Callable[[Labels], None]]] = {}
        self.writers: tuple[Writer, ...] = ()  # Replaced as a whole, since threads read it.
        self.survey = Survey(self.store, lambda: self.writers)
        self.has_cut = asyncio.Event()
        self.load_cut()

    def load_cut(self) -> None:
        """Take up the writers that a crash has cut."""
        live = [writer for writer in self.writers if not writer.is_cut]
        rows = [row for row in self.store.unsettled() if row[0] not in {writer.row for writer in live}]
        cut = (Writer(set(keys), labels, since=since, is_cut=True, row=id) for id, keys, labels, since in rows)
        self.writers = (*live, *cut)
        self.has_cut.set()

    def top(self, root: Path, name: str = "") -> Place:
        return Place(root, self._own.get(root) or str(root), name or self._own.get(root) or root.name)

    def place(self, path: str) -> Place:
        name, *steps = split(path) or [""]
        return self.top(self.folders.added.get(name) or self.folders[name].root, name).at("/".join(steps))

    # Reading.

    async def read(self, seen: Seen, paths: Sequence[str], act: Callable[[], R], reach: Reach = "itself") -> R:
        """Run `act` in a thread. Whatever comes of it, the run first gets the labels of these paths."""
        if (found := seen.labels).outside and found.private:
            return await asyncio.to_thread(act)
        places = [self.place(path) for path in paths]

        def look() -> None:
            nonlocal found
            for place in places:
                found |= self.survey.labels(place, reach, found)

        def read() -> R:
            look()  # Also before, since the operator may remove a file that has just been read.
            try:
                return act()
            finally:
                if not found.private:  # A soul's write is heard of in any case, and the operator's adds only that.
                    look()

        try:
            with self.following({place.key for place in places}, seen.add):
                return await asyncio.to_thread(read)
        finally:
            seen.add(found)

    def read_now(self, seen: Seen, path: str) -> None:
        """Give a run the labels of one file, for a caller that reads it on the event loop."""
        seen.add(self.survey.labels(self.place(path), "itself", seen.labels))

    async def labels_beneath(self, places: Sequence[Place], known: Labels) -> Labels:
        def look() -> Labels:
            return reduce(lambda found, place: found | self.survey.labels(place, "all", found), places, known)

        return known if not places or (known.outside and known.private) else await asyncio.to_thread(look)

    @contextmanager
    def following(self, keys: Collection[str], hear: Callable[[Labels], None]) -> Iterator[None]:
        """Tell a reader the labels of whatever others write at these keys during the block."""
        self._readers[token := object()] = keys, hear
        try:
            yield
        finally:
            del self._readers[token]

    # Writing.

    @asynccontextmanager
    async def writing(self, seen: Seen, task: str, places: Sequence[Place], keeps: bool) -> AsyncIterator[Writer]:
        """Follow one write to these places. With `keeps`, what it writes retains the labels of the first."""
        around = {place.at(path) for place in places for path in (place.path, *above(place.path)) if path}
        found = await asyncio.to_thread(lambda: {place.key: self.survey.labels(place) for place in around})
        kept = places[0].key if keeps else ""
        labels = seen.labels | found.get(kept, NONE)
        with self.opened(
            Writer({place.key for place in places}, labels, task, seen.labels, kept, found=found)
        ) as writer:
            if labels.outside:
                await self.store.db.synced()
            yield writer

    def undoing(self, task: str, keys: Collection[str]) -> AbstractContextManager[Writer]:
        """Follow an undo, which gives each version that it brings back the labels that it had."""
        earlier = self.store.replaced_by(task)
        labels = reduce(Labels.__or__, earlier.values(), private("files that were put back"))
        return self.opened(Writer(keys, labels, task, restores=earlier))

    @contextmanager
    def opened(self, writer: Writer) -> Iterator[Writer]:
        """Let a writer's labels stand for what it touches, until the ledger has told of each change."""
        self.writers += (writer,)
        try:
            self.announce(writer)
            yield writer
        except asyncio.CancelledError:  # Its thread goes on, and nobody may hear what that changes.
            writer.is_cut = True
            raise
        finally:
            self._spread(writer.keys, writer.labels)
            try:
                if writer.is_cut:  # Its row is handed on, since a full disk may let one go and take no other.
                    row, writer.row = writer.row, None
                    self.add_cut(writer.keys, writer.labels, writer.since, row)
            finally:
                self.remove(writer)

    def announce(self, writer: Writer) -> None:
        """Store a writer's labels, and give them to those who are reading where it writes."""
        if writer.labels.outside or (writer.labels and writer.found is None):  # With no mark, a file is private.
            writer.row = self.store.note_unsettled(writer.row, writer.keys, writer.labels, writer.since)
        self._spread(writer.keys, writer.labels)

    def add_cut(self, keys: Collection[str], labels: Labels, since: int, row: int | None = None) -> None:
        """Label what has changed at these keys since then, though it is not known yet which files those are."""
        cut = [each for each in self.writers if each.is_cut]
        writer = Writer(set(keys), labels, since=since, is_cut=True, row=row)
        joined = cut if len(cut) >= MOST_CUT else []
        for each in joined:
            writer.keys = set(outermost([*writer.keys, *each.keys]))
            writer.labels, writer.since = each.labels | writer.labels, min(each.since, writer.since)
        self.writers += (writer,)
        self.has_cut.set()
        self.announce(writer)
        for each in joined:
            self.remove(each)

    def remove(self, writer: Writer) -> None:
        self.writers = tuple(each for each in self.writers if each is not writer)
        if writer.row:
            self.store.note_settled(writer.row)
        if writer.labels.private:
            self.survey.doubt(writer.keys)

    def witness(self, root: Path, changes: Witnessed) -> None:
        """Mark what the ledger has seen change. A change that no writer could have made is the operator's."""
        top = self.top(root)
        was = {c.path: self.survey.of_version(top.at(c.path), c.before) for c, _ in changes if c.before}
        marks, replaced = dict[str, Mark | None](), list[tuple[str, str, bytes, Labels]]()
        for change, writers in changes:
            place, before, after = top.at(change.path), change.before, change.after
            if before:  # Even with no mark, so that an undo can tell a plain version from one that was never heard of.
                replaced += [(each.task, place.key, digest_of(before.content), was[change.path]) for each in writers]
            if not (makers := [each for each in writers if each.keys]):
                self._spread([place.key], self.survey.of_version(place, after) if after else NONE)
                continue
            if not after:
                marks[place.key] = None
            elif not (is_folder(before) and after.is_folder):  # A folder's label is for its name.
                labels = reduce(Labels.__or__, (self._given(each, place, after, was) for each in makers))
                marks[place.key] = mark_for(after, labels) if _is_worth_a_mark(place.key, labels) else None
                for each in makers:
                    each.written.add(place.key)
        try:
            with self.store.db.transaction():
                self.store.note_replaced(replaced)
                self.put(marks, top.key)
        except Exception:
            for writer in {writer for _, makers in changes for writer in makers}:
                writer.is_cut = True
            raise

    def put(self, marks: Mapping[str, Mark | None], top_key: str) -> None:
        """Store the marks of one top folder, as far as there is room."""
        new = [key for key, mark in marks.items() if mark and not self.store.get(key)]
        surplus = {key: mark for key in new[max(0, MOST_MARKS - self.store.count) :] if (mark := marks[key])}
        if labels := next((mark.labels for mark in surplus.values() if mark.labels.outside), None):
            folder = os.path.commonpath([key.rpartition("/")[0] for key in surplus])
            if not any(each.is_cut and not each.since and is_within(folder, each.keys) for each in self.writers):
                self.add_cut([folder or top_key], labels, 0)
        self.store.put({key: mark for key, mark in marks.items() if key not in surplus})

    def raise_marks(self, keys: Collection[str], labels: Labels) -> dict[str, Mark | None]:
        """Give the marks of files that have these labels as well as their own, and may be the operator's too."""
        raised = {key: (mark.labels if (mark := self.store.get(key)) else NONE) | labels for key in keys}
        return {key: Mark(each | private(key)) if _is_worth_a_mark(key, each | private(key)) else None
                for key, each in raised.items()}  # fmt: skip

    def _spread(self, keys: Collection[str], labels: Labels) -> None:
        for read, hear in list(self._readers.values()) if labels else ():
            if overlap(keys, read):
                hear(labels)

    def _given(self, writer: Writer, place: Place, entry: Entry, was: Mapping[str, Labels]) -> Labels:
        """Give the labels that a writer leaves on an entry."""
        if writer.restores is None:
            labels = writer.labels if writer.own is None else writer.own
            is_kept = writer.keeps and not entry.is_folder
            return labels | was.get(place.of(writer.keeps).path, NONE) if is_kept else labels
        if (known := writer.restores.get((place.key, digest_of(entry.content)))) is not None:
            return known
        # A crash or a full disk hid that this version was replaced. Its mark stayed, or went with a later version.
        # Or it is a folder that force makes anew, whose name is a part of the paths that come back in it.
        mark = self.store.get(place.key)
        return private(place.name) | (mark.labels if mark else NONE) | writer.restored_at.get(place.key, NONE)


def _is_worth_a_mark(key: str, labels: Labels) -> bool:
    """Whether labels differ from those of a file with no mark."""
    return bool(labels.outside) or bool(labels.private) == key.rpartition("/")[2].startswith(TEMPORARY_PREFIX)
