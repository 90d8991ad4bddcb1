"""Brings the catalogue up to date. Content that changes while size and date stay the same is corruption."""

import time
from typing import Any

from identities.errors import ZooError
from souls.roster.archivist.catalogue import Card
from souls.roster.habits import walk
from souls.work import Work

MOST_UNREADABLE = 100

File = dict[str, Any]


class Survey:
    def __init__(self, work: Work, cards: dict[str, Card]) -> None:
        self._work, self._cards = work, cards
        self._deadline = time.monotonic() + work.options["hash_seconds"]
        self.changes: dict[str, list[str]] = {"added": [], "changed": [], "removed": []}
        self.unreadable: list[str] = []
        self.postponed = self.rechecked = 0

    def take(self) -> None:
        files = {file["path"]: file for file in walk(self._work, "store")}
        self.changes["removed"] = sorted(self._cards.keys() - files.keys())
        for path in self.changes["removed"]:
            del self._cards[path]
        unchanged = {path for path, card in self._cards.items() if _has_stamp(files[path], card)}
        for path in sorted(files.keys() - unchanged):
            self._enter(files[path])
        self._recheck(sorted(unchanged))

    def _enter(self, file: File) -> None:
        path, old = file["path"], self._cards.get(file["path"])
        if not self._may_go_on():
            self.postponed += 1
        elif digest := self._hash(path):
            is_same = old is not None and old.sha256 == digest
            self._cards[path] = Card(**file, sha256=digest, about=old.about if old and is_same else "")
            if not is_same:
                self.changes["changed" if old else "added"].append(path)

    def _recheck(self, paths: list[str]) -> None:
        """First the corrupt ones, which may have been restored. Then the rest, from where the last run stopped."""
        work, last = self._work, self._work.memory.get("rechecked", "")
        room = work.options["recheck_mb"] << 20
        for path in sorted(paths, key=lambda path: (not self._cards[path].corrupt, path <= last)):
            card = self._cards[path]
            if not self._may_go_on() or room <= 0 or self.rechecked >= work.options["recheck_files"]:
                return
            if not card.corrupt:
                work.memory["rechecked"], room, self.rechecked = path, room - card.size, self.rechecked + 1
            if digest := self._hash(path):  # A file that was written just now has a new stamp, so look again.
                card.corrupt = digest != card.sha256 and any(_has_stamp(file, card) for file in walk(work, path))

    def _may_go_on(self) -> bool:
        return time.monotonic() < self._deadline and len(self.unreadable) < MOST_UNREADABLE

    def _hash(self, path: str) -> str | None:
        try:
            return str(self._work.call("file_hash", path=path))
        except ZooError:
            self.unreadable += [file["path"] for file in walk(self._work, path)]  # Unless it has just been removed.
            return None


def _has_stamp(file: File, card: Card) -> bool:
    return bool((file["size"], file["modified_ns"]) == (card.size, card.modified_ns))
