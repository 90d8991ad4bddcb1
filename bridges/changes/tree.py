"""The index of one top folder: what stood at each path when it was last looked at, and what has changed since."""

import os
import stat
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from bridges.changes import disk
from bridges.changes.entry import Change, Entry, above, is_folder, is_within, join, outermost, parent
from bridges.changes.store import BLOCK_BYTES, Store
from bridges.changes.watch import Watch
from zoolib.errors import ZooError
from zoolib.folder import TEMPORARY_PREFIX, Missing

MOST_ENTRIES = 500_000
MAX_DEPTH = 100
_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2_000_000_000  # Of a disk's clock; the second where it has no fractions.


class Tree:
    """Whoever uses it holds its `lock`."""

    def __init__(self, root: Path, store: Store) -> None:
        self.root, self.lock, self._store = root, threading.Lock(), store
        self.was: dict[str, Entry | None] = {}  # What the store has for each path that has changed since.
        self.unkept: set[str] = set()  # Paths whose bytes, or whose entries, the store lacks.
        self.folders: dict[str, dict[str, Entry]] = {}  # The entries of each, by name. Empty until it is loaded.
        self.used = 0.0  # When, on the monotonic clock.
        self.edits = 0  # Counts the differences that were found.
        self.is_bounded = True  # Whether entries past the limit are passed over.
        self._count = 0
        self._watch: Watch | None = None
        self._quiet: set[str] = set()  # Places in which nothing has changed since their scan.
        self._top_inode = 0

    def is_full(self) -> bool:
        self._load()
        return self._count >= MOST_ENTRIES

    def get(self, path: str) -> Entry | None:
        folder, _, name = path.rpartition("/")
        return self.folders.get(folder, {}).get(name)

    def beneath(self, path: str) -> Iterator[str]:
        """Yield the paths in a folder, each folder after its entries."""
        for name in list(self.folders.get(path, ())):
            yield from self.beneath(join(path, name))
            yield join(path, name)

    def look(self, places: Iterable[str], *, watch: bool = False, anew: bool = False) -> None:
        """Bring the index up to date at these paths, beneath them and above them.

        It reads no file. With `watch`, a place is scanned only if the kernel has reported a change, or `anew`.
        """
        self._load()
        if watch and not self._watch:
            self._watch = Watch()
        if self._watch and self._watch.heard():
            self._quiet.clear()
        try:
            inode = os.stat(self.root).st_ino
        except OSError:
            raise Missing(f"the folder {self.root.name} is gone; is its disk attached?") from None
        if inode != self._top_inode:
            self._top_inode, self._quiet = inode, set()
        for folder, group in groupby(sorted(outermost(places), key=parent), parent):
            try:
                self._look_in(folder, list(group), watch, anew)
            except (FileNotFoundError, NotADirectoryError, PermissionError):  # A folder above has just changed.
                self._quiet.clear()
            except OSError as error:
                self._quiet.clear()
                raise ZooError(f"the folder {self.root.name} cannot be looked through: {error.strerror}") from None

    def disregard(self, paths: Iterable[str]) -> None:
        """Take the events of a write as dealt with, since its paths are about to be looked at."""
        steps = {step for path in paths for step in path.split("/")}
        heard = self._watch.heard() if self._watch else ()
        if any(name not in steps and not name.startswith(TEMPORARY_PREFIX) for name in heard):
            self._quiet.clear()

    def take(self, covers: Callable[[str], bool], room_for: Callable[[list[int]], int]) -> list[Change]:
        """Keep the bytes of the covered paths that have changed, the smallest first, and give those paths.

        `room_for` is told their sizes, and says how many bytes may be kept. Once they are saved, call `saved`.
        """
        paths = sorted(filter(covers, self.was.keys() | self.unkept))
        wanted = {path: entry for path in paths if (entry := self.get(path)) and entry.content is None}
        room = room_for([entry.size for entry in wanted.values()]) if wanted else 0
        fitting = []
        for path in sorted(wanted, key=lambda path: wanted[path].size):
            self.unkept.add(path)
            if (room := room - wanted[path].size) >= 0 or not wanted[path].size:
                fitting.append(path)
        before = {path: self.was.setdefault(path, self.get(path)) for path in paths}
        for folder, group in groupby(sorted(fitting, key=parent), parent):
            with suppress(OSError), disk.folder_at(self.root, folder) as descriptor:
                for path in group:
                    self._keep(descriptor, path, wanted[path])
        return [Change(path, before[path], self.get(path)) for path in paths]

    def saved(self, changes: Iterable[Change]) -> None:
        for change in changes:
            del self.was[change.path]

    def unload(self) -> None:
        if self._watch:
            self._watch.close()
        self.was, self.unkept, self.folders, self._watch, self._quiet, self._count = {}, set(), {}, None, set(), 0

    def _load(self) -> None:
        self.used = time.monotonic()
        if self.folders:
            return
        self.folders[""] = {}
        for path, entry in self._store.entries(self.root):
            folder, _, name = path.rpartition("/")
            self.folders.setdefault(folder, {})[name] = entry
            self._count += 1
            if entry.content is None:
                self.unkept.add(path)

    def _keep(self, folder: int, path: str, entry: Entry) -> None:
        name, began = path.rpartition("/")[2], time.time_ns()
        try:
            content = self._store.put(disk.blocks(folder, name, entry.size, BLOCK_BYTES))
        except FileNotFoundError:
            self._set(path, None)
        except OSError:
            return
        else:
            is_racy = began - entry.changed < (_TICK_NS if entry.changed % 10**7 else _COARSE_TICK_NS)
            changed = -entry.changed if is_racy else entry.changed
            self.folders[parent(path)][name] = entry._replace(content=content, changed=changed)
            self.unkept.discard(path)

    def _look_in(self, folder: str, places: Collection[str], watch: bool, anew: bool) -> None:
        for path in reversed([folder, *above(folder)][:-1]):
            with disk.folder_at(self.root, parent(path)) as descriptor:
                entry = disk.look(descriptor, path.rpartition("/")[2])
            if _stamp(entry) != _stamp(self.get(path)):
                self._set(path, entry)
                self._quiet.clear()
            if not is_folder(entry):
                return
        with disk.folder_at(self.root, folder) as descriptor:
            for place in places:
                is_watched = is_within(place, self._quiet)
                if watch and is_watched and not anew:
                    continue
                adds = self._watch if watch or is_watched else None
                if place:
                    self._scan_entry(descriptor, place, adds)
                else:
                    self.unkept.discard("")
                    self._scan(descriptor, "", adds)
                if watch and (not place or is_folder(self.get(place))):
                    self._quiet.add(place)
        if not (self._watch and self._watch.is_whole):
            self._quiet.clear()

    def _scan(self, descriptor: int, folder: str, watch: Watch | None) -> None:
        if watch:
            watch.add(descriptor)
        known, names = self.folders.setdefault(folder, {}), os.listdir(descriptor)
        for name in known.keys() - names:
            self._set(join(folder, name), None)
        for name in names:
            if old := known.get(name):  # Nearly all the time goes here, so it is spelled out.
                try:
                    info = os.lstat(name, dir_fd=descriptor)
                    if (info.st_mode, info.st_size, info.st_mtime_ns, info.st_ino, info.st_ctime_ns) == old[:5]:
                        continue
                except FileNotFoundError:
                    pass
            elif self.is_bounded and self.is_full():
                self.unkept.add(folder)
                continue
            self._scan_entry(descriptor, join(folder, name), watch)

    def _scan_entry(self, folder: int, path: str, watch: Watch | None) -> None:
        name = path.rpartition("/")[2]
        if _stamp(entry := disk.look(folder, name)) != _stamp(self.get(path)):
            self._set(path, entry)
        if not entry or not stat.S_ISDIR(entry.mode):
            return
        self.unkept.discard(path)
        if path.count("/") >= MAX_DEPTH:
            self.unkept.add(path)
            return
        # One that went meanwhile has caused an event. One that is closed to us is closed to a command.
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError), disk.entered(folder, name) as inner:
            self._scan(inner, path, watch)

    def _set(self, path: str, entry: Entry | None) -> None:
        folder, _, name = path.rpartition("/")
        if not is_folder(entry):
            for inner in list(self.folders.get(path, ())):
                self._set(join(path, inner), None)
            self.folders.pop(path, None)
        known = self.folders.setdefault(folder, {})
        self.was.setdefault(path, old := known.pop(name, None))
        self.unkept.discard(path)
        self.edits += 1
        self._count += (entry is not None) - (old is not None)
        if entry:
            known[name] = entry
        elif self.was[path] is None:
            del self.was[path]


def _stamp(entry: Entry | None) -> tuple[int, ...]:
    return entry[:5] if entry else ()
