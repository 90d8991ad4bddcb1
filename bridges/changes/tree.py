"""The index of one top folder: what stood at each path when it was last looked at, and what has changed since."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import groupby
from pathlib import Path

from bridges.changes import disk
from bridges.changes.entry import Change, Entry, is_folder, is_within, join, outermost, parent
from bridges.changes.store import BLOCK_BYTES, Store, content_of
from bridges.changes.watch import Watch
from zoolib.errors import ZooError
from zoolib.folder import Missing

MOST_ENTRIES = 500_000
MAX_DEPTH = 100
_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2_000_000_000  # Of a disk's clock; the second where it has no fractions.


class Tree:
    """Whoever uses it holds its `lock`."""

    def __init__(self, root: Path, store: Store) -> None:
        self.root, self.lock, self._store = root, threading.Lock(), store
        self.was: dict[str, Entry | None] = {}  # What the store has for each path that has changed since.
        self.unkept: set[str] = set()  # Paths whose bytes, or whose entries, the store lacks.
        self.unheard: set[str] = set()  # Those of `was` that changed with no event, so in mapped memory.
        self.folders: dict[str, dict[str, Entry]] = {}  # The entries of each, by name. Empty until it is loaded.
        self.used = 0.0  # When, on the monotonic clock.
        self.edits = 0  # Counts the differences that were found.
        self.is_bounded = True  # Whether entries past the limit are passed over.
        self._count = 0
        self._watch: Watch | None = None
        self._watched: set[str] = set()  # Places in which the watch hears of all that has changed since their scan.
        self._top_inode = 0

    def is_full(self) -> bool:
        self._load()
        return self._count >= MOST_ENTRIES

    def is_replaced(self) -> bool:
        """Whether another folder stands at the root, with none of the entries that the index has there."""
        self.look(())
        known = self.folders[""]
        found = ((disk.entry_at(self.root, name), entry) for name, entry in known.items())
        return bool(known) and not any(now and now.inode == entry.inode for now, entry in found)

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

        With `watch`, later looks scan only what the kernel has reported, unless they are `anew`.
        """
        self._load()
        try:
            inode = os.stat(self.root).st_ino
        except OSError:
            raise Missing(f"the folder {self.root.name} is gone; is its disk attached?") from None
        if inode != self._top_inode:
            self._top_inode, self._watched = inode, set()
        places = outermost(places)
        try:
            if watch:
                self._follow(places)
            else:
                self._visit(places, None)
            if watch and anew:
                self._find_unheard(places)
        except BaseException as error:
            self._watched.clear()
            if isinstance(error, OSError):
                raise ZooError(f"the folder {self.root.name} cannot be looked through: {error.strerror}") from None
            raise

    def verify(self, paths: Iterable[str]) -> None:
        """Compare the bytes of these files with the index, since a write to mapped memory may change no time."""
        self._load()
        for path in paths:
            if (entry := self.get(path)) and self._differs(path, entry):
                self._set(path, entry._replace(changed=abs(entry.changed), content=None))

    def verify_mapped(self, paths: Iterable[str]) -> None:
        """Look at files that may be mapped into memory. A change that has left the times alone is `unheard`."""
        self.look(paths := list(paths))
        for path in paths:
            entry = self.get(path)
            if entry and self._differs(path, entry) and _stamp(disk.entry_at(self.root, path)) == _stamp(entry):
                self._set(path, entry._replace(content=None))
                self.unheard.add(path)

    def changed_since(self, moment: float) -> Iterator[str]:
        """Yield the files whose times may have been set since then."""
        earliest = (moment - 2) * 1e9  # Some disks keep only even seconds.
        for folder, entries in self.folders.items():
            yield from (join(folder, name) for name, entry in entries.items() if entry.changed >= earliest)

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
        self.was, self.unkept = dict(self.was), set(self.unkept)  # Else they would stay as slow as at their largest.
        self.unheard = {path for path in self.unheard if path in self.was}

    def unload(self) -> None:
        if self._watch:
            self._watch.close()
        self.was, self.unkept, self.folders, self._watch, self._watched, self._count = {}, set(), {}, None, set(), 0
        self.unheard = set()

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

    def _differs(self, path: str, entry: Entry) -> bool:
        """Whether a file has other bytes than were kept for this entry."""
        folder, _, name = path.rpartition("/")
        if entry.is_file and entry.content:
            with suppress(OSError), disk.folder_at(self.root, folder) as descriptor:
                return content_of(disk.blocks(descriptor, name, entry.size, BLOCK_BYTES)) != entry.content
        return False

    def _find_unheard(self, places: Sequence[str]) -> None:
        known = set(self.was)
        self._visit(places, None)
        found = [path for path, old in self.was.items() if old and path not in known and self._differs(path, old)]
        if (heard := self._follow(places)) is not None:
            self.unheard.update(path for path in found if not is_within(path, heard))

    def _follow(self, places: Sequence[str]) -> set[str] | None:
        """Scan the paths that were heard of, and all of each place that is not watched yet. Give what was heard."""
        watch = self._watch = self._watch or Watch(self.root)
        folders = set[str]()
        for place in places:  # No event tells that a folder above one was replaced.
            with self._moving_on(), self._reached(place) as descriptor:
                folders.update([] if descriptor is None else [place])
        heard = watch.heard()
        inodes = {entry.inode for path in watch.closed if (entry := self.get(path))}
        self._watched = set() if heard is None else {place for place in self._watched if not is_within(place, heard)}
        new = {place for place in places if not is_within(place, self._watched)}
        changed = [path for path in outermost(heard or ()) if is_within(path, self._watched)]
        self._watched |= new & folders
        self._visit(new, watch)
        for folder, group in groupby(sorted(changed, key=parent), parent):
            with self._moving_on(), self._reached(folder) as descriptor:
                if descriptor is not None:
                    self._scan(descriptor, folder, watch, {path.rpartition("/")[2] for path in group})
        if inodes:  # A file may have several names.
            paths = self.beneath("") if heard is None else heard
            self.verify(path for path in paths if (entry := self.get(path)) and entry.inode in inodes)
        return heard

    def _visit(self, places: Iterable[str], watch: Watch | None) -> None:
        for folder, group in groupby(sorted(places, key=parent), parent):
            with self._moving_on(), self._reached(folder) as descriptor:
                if descriptor is None:
                    continue
                for place in group:
                    if place:
                        self._scan_entry(descriptor, place, watch)
                    else:
                        self.unkept.discard("")
                        self._scan(descriptor, "", watch)

    @contextmanager
    def _moving_on(self) -> Iterator[None]:
        """Give up on a folder that has just changed, and leave it to the next look."""
        try:
            yield
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            self._watched.clear()

    @contextmanager
    def _reached(self, folder: str) -> Iterator[int | None]:
        """Open a folder, and bring the entries on the way there up to date. Give None if one of them is no folder."""
        with ExitStack() as stack:
            descriptor, path = stack.enter_context(disk.entered(None, str(self.root))), ""
            for name in filter(None, folder.split("/")):
                if not is_folder(self._update(descriptor, path := join(path, name))):
                    yield None
                    return
                descriptor = stack.enter_context(disk.entered(descriptor, name))
            yield descriptor

    def _scan(self, descriptor: int, folder: str, watch: Watch | None, only: set[str] | None = None) -> None:
        """Scan a folder, or `only` some names. Even those must be listed, since some disks ignore letter case."""
        if watch and only is None:
            watch.add_folder(descriptor, folder)
        known, names = self.folders.setdefault(folder, {}), os.listdir(descriptor)
        if only is not None:
            names = list(only.intersection(names))
        for name in (known.keys() if only is None else known.keys() & only) - set(names):
            self._set(join(folder, name), None)
        for name in names:
            if not (old := known.get(name)) and self.is_bounded and self._count >= MOST_ENTRIES:
                self.unkept.add(folder)
                if watch:
                    watch.blur()  # No event will name this entry once there is room for it.
                continue
            if watch:
                watch.add(descriptor, name, join(folder, name))
            if old:  # Nearly all the time goes here, so it is spelled out.
                try:
                    info = os.lstat(name, dir_fd=descriptor)
                    if (info.st_mode, info.st_size, info.st_mtime_ns, info.st_ino, info.st_ctime_ns) == old[:5]:
                        continue
                except FileNotFoundError:
                    pass
            self._scan_entry(descriptor, join(folder, name), watch)

    def _update(self, folder: int, path: str) -> Entry | None:
        if _stamp(entry := disk.look(folder, path.rpartition("/")[2])) != _stamp(self.get(path)):
            self._set(path, entry)
        return entry

    def _scan_entry(self, folder: int, path: str, watch: Watch | None) -> None:
        if not is_folder(self._update(folder, path)):
            return
        self.unkept.discard(path)
        if path.count("/") >= MAX_DEPTH:
            self.unkept.add(path)
            return
        name = path.rpartition("/")[2]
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
        if is_folder(old):
            self._watched = {place for place in self._watched if not is_within(place, [path])}
        self.edits += 1
        self._count += (entry is not None) - (old is not None)
        if entry:
            known[name] = entry
        elif self.was[path] is None:
            del self.was[path]


def _stamp(entry: Entry | None) -> tuple[int, ...]:
    return entry[:5] if entry else ()
