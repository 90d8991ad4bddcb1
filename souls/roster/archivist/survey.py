"""Brings the catalogue up to date. Content that changes while size and date stay the same is corruption."""

import itertools
import time
from collections.abc import Iterator

from souls.roster.archivist.catalogue import Entry
from souls.roster.archivist.litter import litter_among
from souls.roster.habits import BATCH, File, walk, walk_with_skipped
from souls.work import Work

BATCH_BYTES = 256 << 20


class Survey:
    def __init__(self, work: Work, entries: dict[str, Entry]) -> None:
        self._work, self._entries = work, entries
        self._deadline = time.monotonic() + work.options["hash_seconds"]
        self.changes: dict[str, list[str]] = {"added": [], "changed": [], "removed": []}
        self._ignored = [".*", *map(str, work.options["ignore"])]
        self.unreadable: list[str] = []
        self.postponed = self.rechecked = 0

    def take(self) -> None:
        found, skipped = self._walk()
        is_litter = litter_among([file["path"] for file in found], self._ignored)
        files = {file["path"]: file for file in found if not is_litter(file["path"])}
        closed = tuple(f"{path}/" for path in skipped)
        for path in list(filter(is_litter, self._entries)):  # It is no longer catalogued, but was not removed.
            del self._entries[path]
        # What lies in a folder that cannot be entered is not gone, and its hash is needed once it can.
        self.changes["removed"] = sorted(
            path for path in self._entries.keys() - files.keys() if not path.startswith(closed)
        )
        for path in self.changes["removed"]:
            del self._entries[path]
        unchanged = {path for path, entry in self._entries.items() if path in files and _has_stamp(files[path], entry)}
        new = sorted(files.keys() - unchanged)
        self.postponed = len(new)
        for file, digest in self._hashed([files[path] for path in new]):
            self.postponed -= 1
            if digest:
                self._enter(file, digest)
        self._recheck(files, self._due(sorted(unchanged)))
        if self.unreadable:  # Some may merely have been removed meanwhile.
            self.unreadable = sorted(set(self.unreadable) & {file["path"] for file in self._walk()[0]})
        self.unreadable += [path for path in skipped if not is_litter(path)]

    def _walk(self) -> tuple[list[File], list[str]]:
        return walk_with_skipped(self._work, "store", ignore=self._ignored)

    def _enter(self, file: File, digest: str) -> None:
        path, old = file["path"], self._entries.get(file["path"])
        is_same = old is not None and old.sha256 == digest
        self._entries[path] = Entry(**file, sha256=digest, about=old.about if old and is_same else "")
        if not is_same:
            self.changes["changed" if old else "added"].append(path)

    def _due(self, paths: list[str]) -> list[str]:
        """Choose the files to hash again: the corrupt, which may be restored, and then on from the last run."""
        options, last = self._work.options, self._work.memory.get("rechecked", "")
        due, room = [path for path in paths if self._entries[path].corrupt], options["recheck_mb"] << 20
        sound = sorted((path for path in paths if not self._entries[path].corrupt), key=lambda path: path <= last)
        for path in sound[: max(0, options["recheck_files"])]:
            if room > 0:
                due.append(path)
                room -= self._entries[path].size
        return due

    def _recheck(self, files: dict[str, File], paths: list[str]) -> None:
        for file, digest in self._hashed([files[path] for path in paths]):
            entry = self._entries[file["path"]]
            if not entry.corrupt:
                self._work.memory["rechecked"] = entry.path
                self.rechecked += 1
            if digest:  # A file that was written just now has a new stamp, so look again.
                entry.corrupt = digest != entry.sha256 and any(
                    _has_stamp(f, entry) for f in walk(self._work, entry.path)
                )

    def _hashed(self, files: list[File]) -> Iterator[tuple[File, str | None]]:
        """Hash as many of the files as there is time for."""
        while files and time.monotonic() < self._deadline:
            sizes = itertools.accumulate(file["size"] for file in files[:BATCH])
            batch = files[: max(1, sum(size <= BATCH_BYTES for size in sizes))]
            digests = self._work.call("file_hash_each", paths=[file["path"] for file in batch])
            for file, digest in zip(batch, digests, strict=True):
                if digest is None:
                    self.unreadable.append(file["path"])
                yield file, digest
            files = files[len(batch) :]


def _has_stamp(file: File, entry: Entry) -> bool:
    return (file["size"], file["modified_ns"]) == (entry.size, entry.modified_ns)
