"""Joins the labels of a sandbox's run with those of its folders and its home, for as long as a process of it lives."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from bridges.changes.marks.service import Marks
from bridges.changes.marks.store import Mark
from bridges.changes.marks.survey import Place
from bridges.changes.marks.writer import Writer
from bridges.host.sandboxes import HERMES_SKILLS
from bridges.run import Seen
from bus.labels import NONE, Labels, outside, private

HOMES = "~"  # Stands for their folder in keys. No top folder can have this name.


@dataclass(eq=False)
class Exposure:
    marks: Marks
    seen: Seen
    task: str
    read_only: Sequence[Place]
    writable: Sequence[Place]
    home: Path | None = None  # Named after its soul.

    def __post_init__(self) -> None:
        self._stack, self._lock = ExitStack(), asyncio.Lock()
        self._writer = Writer(())
        self._stored_since = 0

    def prepare(self) -> Writer:
        """Begin to hear of what others write, and give the writer for the ledger's records."""
        homes = {self._home_key} if self.home else set()
        self._writer = Writer({place.key for place in self.writable} | homes, self.seen.labels, self.task)
        readable = {place.key for place in (*self.read_only, *self.writable)} | homes
        self._stack.enter_context(self.marks.following(readable, self.seen.add))
        return self._writer

    async def label_run(self) -> None:
        """Give the run the labels of the sandbox's folders."""
        self.seen.add(await self.marks.labels_beneath([*self.writable, *self.read_only], self.seen.labels))

    async def begin(self) -> None:
        """Give the run the labels of its home, and pass the run's on from now. Call this before a process starts."""
        if self.home:
            self.seen.add(self._home_labels(await asyncio.to_thread(_is_empty, self.home)))
        self._take_labels()
        self._stack.enter_context(self.marks.opened(self._writer))
        self._stored_since = self._writer.since
        self.seen.sandboxes.append(self)
        self._stack.callback(self.seen.sandboxes.remove, self)

    def note_rise(self) -> None:
        """Pass the run's labels on, before anything that raised them can reach the sandbox."""
        self._take_labels()
        self.marks.announce(self._writer)

    def follow_clock(self) -> None:
        """Store the writer anew if the clock has stepped back, so that its files are still found after a crash."""
        self._writer.follow_clock()
        if self in self.seen.sandboxes and (since := self._writer.since) != self._stored_since:
            self.marks.announce(self._writer)
            self._stored_since = since

    async def refresh(self) -> None:
        """Label the run with what the operator has put into its read-only folders, which no ledger follows."""
        async with self._lock:
            if self.seen.labels.private or self not in self.seen.sandboxes:
                return
            written, self._writer.written = self._writer.written, set()
            found = await self.marks.labels_beneath(self.read_only, self.seen.labels)
            self.seen.add(found)
            if found.private:  # It may have copied from there before this look.
                there = [key for key in written | self._writer.written if self.marks.store.get(key)]
                self.marks.store.put(self.marks.raise_marks(there, found))

    def note_cut(self) -> None:
        """Note that not all of its changes are known, so that its labels outlast it."""
        self._writer.is_cut = True

    def end(self) -> None:
        self._stack.close()

    @property
    def _home_key(self) -> str:
        return f"{HOMES}/{self.home.name if self.home else ''}"

    def _home_labels(self, is_empty: bool) -> Labels:
        mark, name = self.marks.store.get(self._home_key), f"the home of {self._home_key.partition('/')[2]}"
        if is_empty and not any(self._home_key in each.keys and not each.is_cut for each in self.marks.writers):
            return NONE
        if mark is None:
            return private(name)
        source = mark.labels.outside.partition(", in ")[0]
        return (outside(f"{source}, in {name}") if source else NONE) | (private(name) if mark.labels.private else NONE)

    def _take_labels(self) -> None:
        self._writer.labels = self.seen.labels
        mark = self.marks.store.get(self._home_key)
        if self.home and (mark is None or mark.labels != self.seen.labels):
            self.marks.store.put({self._home_key: Mark(self.seen.labels)})


def _is_empty(home: Path, ignoring: Sequence[str] = HERMES_SKILLS.split("/")) -> bool:
    """Whether a home holds nothing, but for the empty folder on which Prime mounts skills."""
    with suppress(OSError), os.scandir(home) as entries:
        return all(
            entry.name in ignoring[:1] and entry.is_dir(follow_symlinks=False) and _is_empty(Path(entry), ignoring[1:])
            for entry in entries
        )
    return False
