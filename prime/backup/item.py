"""One file or folder of a backup."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from zoolib.errors import UsageError, ZooError

FORMAT = 1
MAX_FILE_BYTES = 8 << 30
LEFT_OUT = ".left-out.json"  # The last item: what the backup does not hold, and why.


class Damaged(ZooError):
    def __init__(self, why: object) -> None:
        super().__init__(f"the backup is damaged ({why}); try an earlier one")


@dataclass(frozen=True)
class Item:
    name: str  # Its path in a home whose roots all have their default places.
    mode: int
    modified_ns: int
    size: int = 0
    content: IO[bytes] | None = None  # None for a folder. Open until the next item is asked for.

    def digest(self) -> str:
        """Read the content, and hash everything but the time, so that a file that was only touched has not changed."""
        digest = hashlib.sha256(ascii((self.name, self.mode, self.content is None)).encode())
        if self.content:
            while block := self.content.read(1 << 20):
                digest.update(block)
        return digest.hexdigest()


class Tally:
    """Notes what passes, so that what was written can be compared with what is read back."""

    def __init__(self) -> None:
        self.files = self.bytes = 0
        self._digest = hashlib.sha256()

    def over(self, items: Iterable[Item]) -> Iterator[Item]:
        for item in items:
            self._digest.update(item.digest().encode())
            if item.content:
                item.content.seek(0)
            if item.content and item.name != LEFT_OUT:
                self.files += 1
                self.bytes += item.size
            yield item

    def verify(self, read_back: Iterable[Item]) -> None:
        digest = hashlib.sha256()
        for item in read_back:
            digest.update(item.digest().encode())
        if digest.digest() != self._digest.digest():
            raise ZooError("the new backup does not read back as it was written; check the disk")


def scratch_file(folder: Path) -> IO[bytes]:
    """Open a temporary file, which stays in memory while it is small."""
    return SpooledTemporaryFile(4 << 20, dir=str(folder))


def check_format(found: object) -> None:
    if not isinstance(found, int):
        raise ZooError("this is no backup of a Zoo; name a file or a repository that `zoo backup` wrote")
    if found > FORMAT:
        raise UsageError(f"the backup has format {found}, but this version knows only {FORMAT}. Upgrade the Zoo.")
