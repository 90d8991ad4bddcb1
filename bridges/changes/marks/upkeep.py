"""Keeps the labels of files in step with crashes, upgrades and removals, and shows them to the operator."""

import asyncio
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from bridges.authority.audit import Audit
from bridges.authority.grants import SETTINGS, Grants
from bridges.changes.entry import above, is_within, join
from bridges.changes.marks.api import FileLabels, Labelled, MarksApi
from bridges.changes.marks.exposure import HOMES
from bridges.changes.marks.service import MOST_MARKS, Marks
from bridges.changes.marks.store import Mark
from bridges.changes.marks.survey import Place, look
from bridges.changes.marks.writer import Writer
from bridges.files.guard import real
from bridges.host.service import Service
from bus.labels import Labels, outside
from bus.signal import OPERATOR
from zoolib.clock import Clock
from zoolib.errors import UsageError, ZooError, suggestion
from zoolib.text import counted, one_line, visible

MAX_LISTED = 200
# Where the roster quotes feeds, peers and guests.
QUOTING = ("wiki/research", "wiki/index.md", "wiki/log.md", "wiki/log", "wiki/summaries", "wiki/drafts", "wiki/post")
_HEAR_STRANGERS = ("web", "network", "mcp", "objects")
_UNKNOWN = "a soul before the upgrade"

log = logging.getLogger(__name__)


@dataclass(eq=False)
class MarkUpkeep(Service, MarksApi):
    marks: Marks
    homes: Path
    grants: Grants
    audit: Audit
    clock: Clock
    has_run: Callable[[], bool]  # Whether any soul ever has.

    def __post_init__(self) -> None:
        self._settling = asyncio.Lock()

    def commit(self) -> None:
        marks, store = self.marks, self.marks.store
        known = store.folders()
        for name, path in marks.folders.added.items():
            if (old := known.get(name)) != str(path):
                if old and not os.path.exists(old):  # The folder was moved, or restored on another machine.
                    store.move(old, str(path))
                    marks.load_cut()
                store.note_folder(name, str(path))
        granted = [place for _, place, _ in self._granted()]
        marks.survey.granted = {place.at(path).key for place in granted for path in (place.path, *above(place.path))}
        with store.db.transaction():
            if store.begin(self.clock.now()) and self.has_run():
                marks.add_cut(self._written_from_outside(), outside(_UNKNOWN), 0)

    async def serve(self) -> None:
        while True:
            await self.marks.has_cut.wait()
            self.marks.has_cut.clear()
            await self._settle()

    async def prune(self, before: float) -> None:
        """Forget the files that are gone, but none of a disk that is away."""
        store, added = self.marks.store, self.marks.folders.added
        gone = await asyncio.to_thread(lambda: dict(self._gone()))
        store.put({key: None for key, mark in gone.items() if store.get(key) is mark})
        for name, key in store.folders().items():
            if name not in added and not any(store.beneath(key)):
                store.note_folder(name, None)
        await self._settle()

    async def file_labels(self, path: str, vouch: bool = False) -> FileLabels:
        place, store = self._named(path), self.marks.store
        await self._settle()
        if not await asyncio.to_thread(look, place):
            raise UsageError(f"there is no {one_line(place.name)}")
        cleared = self._vouch(place) if vouch else 0

        def survey() -> FileLabels:
            inner = (place.of(key) for key, _ in store.beneath(place.key, outside=True))
            found = sorted(each for each in inner if os.path.lexists(each.root / each.path))
            listed = [self._labelled(each) for each in found[:MAX_LISTED]]
            labels = self.marks.survey.labels(place, "all").sources
            return FileLabels(
                path=visible(place.name), labels=labels, outside=listed, outside_count=len(found), cleared=cleared
            )

        return await asyncio.to_thread(survey)

    def _labelled(self, place: Place) -> Labelled:
        labels, mark = self.marks.survey.labels(place), self.marks.store.get(place.key)
        source = mark.labels.outside if mark else labels.outside
        return {"path": visible(place.name), "labels": replace(labels, outside=source).sources}

    def _vouch(self, place: Place) -> int:
        store = self.marks.store
        for writer in [each for each in self.marks.writers if each.labels.outside and each.overlaps([place.key])]:
            if not writer.is_cut:
                raise ZooError(f"a soul that has read a stranger's words is writing in {place.name}; try again later")
            if not all(is_within(key, [place.key]) for key in writer.keys):
                raise ZooError(f"{min(writer.keys)} has too many files to label singly; vouch for all of it")
            self.marks.remove(writer)
        found = dict(store.beneath(place.key, outside=True))
        if (own := store.get(place.key)) and own.labels.outside:
            found[place.key] = own
        store.put({key: None if m.labels.private else replace(m, labels=Labels()) for key, m in found.items()})
        if found:
            self.audit.record(
                OPERATOR, "vouched", "files", "", f"{one_line(place.name)}: {counted(len(found), 'path')}"
            )
        return len(found)

    def _named(self, path: str) -> Place:
        """Find a place by its path in the tree, or by its absolute path on the disk."""
        if path.startswith("/"):
            for top in self._tops():
                if (found := real(path)).is_relative_to(root := real(top.root)):
                    return top.at("/".join(found.relative_to(root).parts))
            raise UsageError(f"{one_line(path)} lies in no folder that souls can be granted; see `zoo folders list`")
        if (name := path.partition("/")[0]) not in self.marks.folders:
            raise UsageError(f"there is no folder {name[:64]!r}. {suggestion(name[:64], self.marks.folders)}")
        return self.marks.place(path)

    def _tops(self) -> list[Place]:
        return [self.marks.place(name) for name in self.marks.folders]

    def _granted(self) -> Iterator[tuple[str, Place, str]]:
        """Yield each folder that the settings grant, with its holder and its mode."""
        for grant in self.grants.all():
            if grant.cap == "files" and grant.giver == SETTINGS and not grant.ended:
                for path, mode in grant.scope.items():
                    with suppress(ZooError):
                        yield grant.holder, self.marks.place(path), mode

    def _written_from_outside(self) -> set[str]:
        """Give the places where souls may have stored a stranger's words before files had labels."""
        readers = {grant.holder for grant in self.grants.all() if grant.cap in _HEAR_STRANGERS and grant.scope}
        return {*QUOTING, *(place.key for soul, place, mode in self._granted() if mode == "rw" and soul in readers)}

    async def _settle(self) -> None:
        """Find the files of each writer that was cut, and mark them singly."""
        async with self._settling:
            for writer in [each for each in self.marks.writers if each.is_cut]:
                try:
                    keys = await asyncio.to_thread(self._touched_by, writer)
                except (OSError, ZooError) as error:
                    log.info("the labels of some files stay on their folder for now: %s", error)
                    continue
                store, marks = self.marks.store, self.marks.raise_marks(keys, writer.labels)
                if store.count + sum(not store.get(key) for key, mark in marks.items() if mark) <= MOST_MARKS:
                    store.put(marks)
                    self.marks.survey.doubt(writer.keys)
                    self.marks.remove(writer)

    def _touched_by(self, writer: Writer) -> list[str]:
        found = list[str]()
        for key in (key for key in writer.keys if not is_within(key, [HOMES])):
            top = self._top_of(key)
            if not self._is_present(top):
                raise ZooError(f"the folder {top.name} is away")
            found += self.marks.survey.touched(top.of(key), writer)
        return found

    def _gone(self) -> Iterator[tuple[str, Mark]]:
        tops = [*self._tops(), Place(self.homes, HOMES, HOMES)]
        away = {top.key for top in tops if top.key != HOMES and not self._is_present(top)}
        roots = {top.key: top.root for top in tops}
        for key, mark in self.marks.store.beneath(""):
            name, _, path = key.partition("/")
            if not is_within(key, away) and not os.path.lexists(join(str(roots[name]), path) if name else key):
                yield key, mark

    def _top_of(self, key: str) -> Place:
        """Give the top folder of a key. One that the settings no longer name lies in the disk's root."""
        return next((top for top in self._tops() if is_within(key, [top.key])), Place(Path("/"), "", "/"))

    def _is_present(self, top: Place) -> bool:
        """Whether a top folder's disk is there. An empty one of the operator's may be a mere mount point."""
        with suppress(OSError), os.scandir(top.root) as entries:
            return not top.key.startswith("/") or next(entries, None) is not None
        return False
