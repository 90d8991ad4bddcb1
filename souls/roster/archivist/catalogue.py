"""The catalogue of the store. It is kept in sixteen files, so that a small change rewrites little."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import astuple, dataclass

from souls.roster.habits import fingerprint, read, walk, write
from souls.work import Work
from zoolib.errors import ZooError
from zoolib.text import parse_json, to_json

HASHES = "wiki/archive/hashes"
_BUILD = re.compile(r"(?<=^store/builds/)([^/]+)/\d+/")


@dataclass
class Entry:
    path: str
    size: int
    modified_ns: int
    sha256: str
    corrupt: bool = False  # Then `sha256` is still that of the good content.
    about: str = ""


class Catalogue:
    def __init__(self, work: Work) -> None:
        self._work = work
        self._saved = {file["path"]: read(work, file["path"]) or "" for file in walk(work, HASHES)}
        self.entries: dict[str, Entry] = {}
        for line in (line for text in self._saved.values() for line in text.split("\n")):
            with suppress(ZooError, TypeError):  # The file of a damaged line is catalogued anew.
                entry = Entry(*parse_json(line))
                if list(map(type, astuple(entry))) == [str, int, int, str, bool, str]:
                    self.entries[entry.path] = entry

    def save(self) -> None:
        shards: dict[str, list[str]] = defaultdict(list, {path: [] for path in self._saved if path.endswith(".jsonl")})
        for path, entry in sorted(self.entries.items()):
            shards[f"{HASHES}/{fingerprint(path)[0]}.jsonl"].append(to_json(astuple(entry)) + "\n")
        for path, lines in shards.items():
            if (text := "".join(lines)) != self._saved.get(path):
                write(self._work, path, text)

    def duplicates(self) -> list[list[Entry]]:
        """Group the files that have the same content, the largest first. Two builds of one file are no twins."""
        alike = defaultdict(list)
        for _, entry in sorted(self.entries.items()):
            if entry.size and not entry.corrupt:
                alike[entry.sha256].append(entry)
        twins = (same for same in alike.values() if len({_BUILD.sub(r"\1/", entry.path) for entry in same}) > 1)
        return sorted(twins, key=lambda entries: -entries[0].size)
