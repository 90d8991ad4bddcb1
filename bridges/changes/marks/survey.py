"""Finds the labels of what stands on the disk, by comparing it with the marks. It blocks; any thread may use it."""

import hashlib
import os
import stat
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple

from bridges.changes import disk
from bridges.changes.entry import Entry, above, is_within, join, outermost, parent
from bridges.changes.mapped import MappedFiles
from bridges.changes.marks.store import Mark, MarkStore
from bridges.changes.marks.writer import Writer, has_bytes, overlap
from bridges.changes.store import BLOCK_BYTES, content_of
from bridges.changes.tree import MAX_DEPTH
from bridges.changes.watch import Watch
from bridges.files.capability import Reach
from bus.labels import NONE, Labels, outside, private
from zoolib.errors import ZooError
from zoolib.folder import TEMPORARY_PREFIX, Folder, Missing

MOST_WATCHED = 8  # Folders with nothing private in them, of which only what changes is scanned again.
WORTH_WATCHING = 200  # Entries.
MOST_REMEMBERED = 256  # Folders with something private in them.
_IN = ", in "


class Place(NamedTuple):
    """A file or a folder, in a top folder."""

    root: Path
    top_key: str
    top_name: str
    path: str = ""

    @property
    def key(self) -> str:
        return join(self.top_key, self.path)

    @property
    def name(self) -> str:
        return join(self.top_name, self.path)

    def at(self, path: str) -> "Place":
        return Place(self.root, self.top_key, self.top_name, path)

    def of(self, key: str) -> "Place":
        return self.at(key.removeprefix(self.top_key).lstrip("/"))


_Entries = Iterator[tuple[Place, os.stat_result | None]]


def stamp_of(entry: Entry) -> int:
    return hash((entry.inode, entry.size, entry.modified, abs(entry.changed)))


def digest_of(content: str | None) -> bytes:
    return b"" if content is None else hashlib.sha256(content.encode()).digest()[:16]


def mark_for(entry: Entry, labels: Labels) -> Mark:
    """Tie labels to a version. One that could change again within its disk's tick is known by its bytes alone."""
    if labels.private or not has_bytes(entry):
        return Mark(labels)
    return Mark(labels, entry.size, 0 if entry.changed < 0 else stamp_of(entry), digest_of(entry.content))


@dataclass
class _Clean:
    """A folder in which a scan has found nothing private."""

    watch: Watch
    inode: int
    unmarked: set[str]  # Paths that no mark vouched for, and so may turn private with no event.


class Survey:
    def __init__(self, store: MarkStore, writers: Callable[[], Sequence[Writer]]) -> None:
        self._store, self._writers = store, writers
        self.granted: Collection[str] = ()  # The keys of the folders that the settings name, which tell nothing.
        self._clean: dict[str, _Clean] = {}
        self._private: dict[str, str] = {}  # The path at which the scan of a folder has last ended.
        self._doubts, self._mapped = 0, MappedFiles()
        self._lock = threading.Lock()

    def labels(self, place: Place, reach: Reach = "itself", known: Labels = NONE) -> Labels:
        """Give what a reader of this place gets. A label that is `known` need not be looked for."""
        if known.outside and known.private:
            return NONE
        try:
            entry = look(place)
        except ZooError:
            return private(place.name)
        if reach == "itself" or not (entry and entry.is_folder):
            return self._of_commands(place) | (self._of_entry(place, entry) if entry and place.path else NONE)
        found = self._of_commands(place)
        for writer in self._writers():
            if writer.overlaps([place.key]) and (writer.found is None or self._shows(writer, place, reach)):
                found |= writer.labels
        if not (known | found).private:
            found |= self._find_private(place, reach)
        return found if (known | found).outside else found | self._find_outside(place, reach)

    def of_version(self, place: Place, entry: Entry) -> Labels:
        """Give the labels of a version that the ledger has seen. It reads no file."""
        mark = self._store.get(place.key)
        if mark and _is_marked(mark, entry):
            return mark.labels
        return (mark.labels if mark else NONE) | self._unmarked(place, entry)

    def doubt(self, keys: Collection[str]) -> None:
        """Note that something at these keys may have become private, though no file has changed."""
        with self._lock:
            self._doubts += 1
            for key in [key for key in self._clean if overlap(keys, {key})]:
                self._clean.pop(key).watch.close()

    def touched(self, place: Place, writer: Writer) -> Iterator[str]:
        """Yield the key of each entry here that a writer which was cut may have made, and that has no mark for it.

        A file's bytes are compared too, since a write to mapped memory may change no time.
        """
        moved = set[str]()  # Folders that may have been renamed, which leaves no trace on their files.
        if (entry := look(place)) and not entry.is_folder:
            yield place.key
        elif entry:
            with Folder(place.root).directory(place.path) as descriptor:
                for inner, info in _walk(descriptor, place, True, None):
                    is_new = info is None or writer.may_have_changed(info.st_ctime_ns) or parent(inner.path) in moved
                    if is_new and info and stat.S_ISDIR(info.st_mode):
                        moved.add(inner.path)
                    mark = self._store.get(inner.key)
                    is_stamped = mark and mark.stamp and info and mark.stamp == _stamp_in(info)
                    if is_new and not (mark and is_stamped and _has_marked_bytes(inner, mark)):
                        yield inner.key

    def _of_entry(self, place: Place, entry: Entry) -> Labels:
        writers, key = self._writers(), place.key  # Before the mark: a writer leaves only once its marks are stored.
        mark = self._store.get(key)
        found = _shown(mark.labels, place) if mark else NONE
        if mark and (_is_marked(mark, entry) or _has_marked_bytes(place, mark)):
            return found
        for writer in writers:
            if writer.found is not None and key in writer.found:
                return found | writer.found[key] | writer.labels
            if writer.found is None and is_within(key, writer.keys) and writer.may_have_changed(entry.changed):
                found |= writer.labels
                if not writer.is_cut:  # It has the labels of all that it could read, so of what was here.
                    return found
        return found | self._unmarked(place, entry)

    def _unmarked(self, place: Place, entry: Entry) -> Labels:
        if entry.is_folder:
            return NONE if place.key in self.granted else private(place.name)
        is_half_written = place.path.rpartition("/")[2].startswith(TEMPORARY_PREFIX) and not self._store.get(place.key)
        return NONE if is_half_written else private(place.name)

    def _of_commands(self, place: Place) -> Labels:
        """Give the labels of each command that has changed a folder above a place, and so may have put it there."""
        found = NONE
        for writer in self._writers():
            if writer.found is None and is_within(place.key, writer.keys):
                paths = (
                    path for path in (place.path, *above(place.path)) if is_within(place.at(path).key, writer.keys)
                )
                if any(writer.may_have_changed(_changed_ns(place.at(path))) for path in paths):
                    found |= writer.labels
        return found

    def _shows(self, writer: Writer, place: Place, reach: Reach) -> bool:
        """Whether a write could show in what is told of a folder. A listing tells nothing of the folders in it."""
        return reach == "all" or any(parent(key) == place.key for key in writer.keys)

    def _find_outside(self, place: Place, reach: Reach) -> Labels:
        for key, mark in self._store.beneath(place.key, outside=True, deep=reach == "all"):
            if os.path.lexists(f"{place.root}/{(inner := place.of(key)).path}"):
                return _shown(mark.labels, inner)
        return NONE

    def _find_private(self, place: Place, reach: Reach) -> Labels:
        try:
            with Folder(place.root).directory(place.path) as descriptor:
                if reach == "all":
                    return self._scan(descriptor, place)
                return self._first_private(place, _walk(descriptor, place, False, None), set())
        except Missing:
            return NONE
        except (OSError, ZooError):
            return private(place.name)

    def _scan(self, descriptor: int, place: Place) -> Labels:
        """Look beneath a folder as far as the first private entry, which in one of the operator's is its first."""
        inode, doubts = os.fstat(descriptor).st_ino, self._doubts
        if suspect := self._private.get(place.key):
            with suppress(ZooError):
                if found := self._first_private(place, _walk_at(place, [suspect], False, None), set()):
                    return found
        with self._lock:
            clean = self._clean.pop(place.key, None)
        if not clean and any(n > WORTH_WATCHING for n, _ in enumerate(self._store.beneath(place.key))):
            clean = _Clean(Watch(place.root), 0, set())
        try:
            if not clean:
                return self._first_private(place, _walk(descriptor, place, True, None), set())
            if found := self._rescan(descriptor, place, clean, inode):
                return found
            with self._lock:
                self._private.pop(place.key, None)
                if doubts == self._doubts and place.key not in self._clean:
                    self._clean[place.key], clean = clean, None
                    if len(self._clean) > MOST_WATCHED:
                        self._clean.pop(next(iter(self._clean))).watch.close()
            return NONE
        finally:
            if clean:
                clean.watch.close()

    def _rescan(self, descriptor: int, place: Place, clean: _Clean, inode: int) -> Labels:
        """Look at what has changed in a folder that was clean, or at all of it if that is not known."""
        heard, unmarked, clean.unmarked = clean.watch.heard(), clean.unmarked, set()
        if heard is not None and place.path not in heard and clean.inode == inode:
            unmarked |= {path for path in self._mapped.beneath(place.root) if is_within(path, [place.path])}
            with suppress(ZooError):  # A folder on the way to one has been replaced, or lies very deep.
                changed = _walk_at(place, outermost(heard), True, clean.watch)
                return self._first_private(
                    place, chain(_walk_at(place, unmarked, False, None), changed), clean.unmarked
                )
        clean.inode = inode
        return self._first_private(place, _walk(descriptor, place, True, clean.watch), clean.unmarked)

    def _first_private(self, place: Place, entries: _Entries, unmarked: set[str]) -> Labels:
        """Give the labels of the first private entry. Those before it that match no mark are added to `unmarked`."""
        for inner, info in entries:
            if info is None:
                return private(inner.name)
            if (mark := self._store.get(inner.key)) and mark.stamp == _stamp_in(info):
                continue
            if (found := self._of_entry(inner, entry := _entry_of(info))).private:
                with self._lock:
                    self._private[place.key] = inner.path
                    if len(self._private) > MOST_REMEMBERED:
                        del self._private[next(iter(self._private))]
                return found
            if not (mark and _is_marked(mark, entry)):
                unmarked.add(inner.path)
        return NONE


def look(place: Place) -> Entry | None:
    """Describe what stands at a place. It raises if the way there is closed."""
    try:
        return _entry_of(os.lstat(f"{place.root}/{place.path}"))
    except OSError:
        pass  # That may have followed a link, so the answer must not differ from that for a file behind one.
    try:
        return _entry_of(Folder(place.root).stat(place.path)) if place.path else None
    except Missing:
        return None


def _entry_of(info: os.stat_result) -> Entry:
    return Entry(info.st_mode, info.st_size, info.st_mtime_ns, info.st_ino, info.st_ctime_ns, None)


def _stamp_in(info: os.stat_result) -> int:
    return hash((info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns))


def _changed_ns(place: Place) -> int:
    try:
        return os.lstat(f"{place.root}/{place.path}").st_ctime_ns
    except OSError:
        return 0


def _is_marked(mark: Mark, entry: Entry) -> bool:
    """Whether a mark is for this version. One that is private loses nothing by an edit of the operator's."""
    if mark.labels.private or not has_bytes(entry):
        return bool(mark.labels.private) or not (mark.stamp or mark.digest)
    return mark.stamp == stamp_of(entry) or (bool(mark.digest) and mark.digest == digest_of(entry.content))


def _has_marked_bytes(place: Place, mark: Mark) -> bool:
    """Whether a file with another inode or other times, as after a restore, still has the bytes of its mark."""
    folder, _, name = place.path.rpartition("/")
    with suppress(OSError, ZooError), Folder(place.root).directory(folder) as descriptor:
        entry, reading = disk.look(descriptor, name), Writer(())
        if not (mark.digest and entry and has_bytes(entry) and entry.size == mark.size):
            return False
        if digest_of(content_of(disk.blocks(descriptor, name, entry.size, BLOCK_BYTES))) == mark.digest:
            if not reading.may_have_changed(entry.changed):
                mark.stamp = stamp_of(entry)
            return True
    return False


def _shown(labels: Labels, place: Place) -> Labels:
    """Name the file in its labels' sources, since that is where the operator can look."""
    found = outside(f"{labels.outside.partition(_IN)[0]}{_IN}{place.name}") if labels.outside else NONE
    return found | private(place.name) if labels.private else found


def _walk_at(top: Place, paths: Iterable[str], deep: bool, watch: Watch | None) -> _Entries:
    """Yield the entries at those of these paths that exist."""
    for folder, group in groupby(sorted(paths, key=parent), parent):
        with suppress(Missing), Folder(top.root).directory(folder) as descriptor:
            yield from _walk(descriptor, top.at(folder), deep, watch, {path.rpartition("/")[2] for path in group})


def _walk(descriptor: int, place: Place, deep: bool, watch: Watch | None, only: Collection[str] = ()) -> _Entries:
    """Yield an open folder's entries, or `only` some. A folder that cannot be entered comes again, with None."""
    if watch and not only:
        watch.add_folder(descriptor, place.path)
    with os.scandir(descriptor) as entries:
        for entry in (entry for entry in entries if not only or entry.name in only):
            inner = place.at(join(place.path, entry.name))
            if watch:
                watch.add(descriptor, entry.name, inner.path)
            try:
                yield inner, (info := entry.stat(follow_symlinks=False))
                if not (deep and stat.S_ISDIR(info.st_mode)):
                    continue
                if inner.path.count("/") >= MAX_DEPTH:
                    yield inner, None
                    continue
                opened = os.open(entry.name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=descriptor)
                try:
                    yield from _walk(opened, inner, deep, watch)
                finally:
                    os.close(opened)
            except FileNotFoundError:
                continue
            except OSError:
                yield inner, None
