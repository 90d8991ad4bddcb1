"""A backup as one file: a tar.gz inside age, so that `age -d FILE | tar xz` gives a home."""

import gzip
import io
import json
import os
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from prime.backup.age import MAGIC, Lock, Opener, Unlock, needs_passphrase
from prime.backup.contents import DATED
from prime.backup.item import FORMAT, MAX_FILE_BYTES, Damaged, Item, Tally, check_format
from zoolib.errors import UsageError, ZooError
from zoolib.folder import Folder
from zoolib.text import parse_json

LABEL = "zoo-backup.json"  # The first member.


def write(items: Iterable[Item], file: Path, lock: Lock, scratch: Path) -> Tally:
    """Write an encrypted archive.

    The file appears, or replaces an earlier backup, only once it has been read back from its disk.
    """
    folder, tally = Folder(file.parent, 0o600), Tally()
    if folder.exists(file.name):
        with folder.open(file.name) as earlier:
            if earlier.read(len(MAGIC)) not in (MAGIC, b""):
                raise UsageError(f"{file} exists and is no backup; choose another name")
    with TemporaryFile(dir=scratch) as plain:
        _pack(tally.over(items), plain)
        plain.seek(0)
        with folder.replacing(file.name) as sealed:
            opener = lock.seal(plain, sealed)
            sealed.flush()
            plain.close()
            with open(f"/proc/self/fd/{sealed.fileno()}", "rb") as written:
                tally.verify(read(written, opener, scratch))
    return tally


def read(sealed: IO[bytes], opener: Opener, scratch: Path) -> Iterator[Item]:
    """Yield an archive's items.

    age has authenticated the whole file before the first one comes. The names are still untrusted.
    """
    with TemporaryFile(dir=scratch) as plain:
        opener.open(sealed, plain)
        try:
            with tarfile.open(fileobj=plain, mode="r:gz") as tar:
                members = iter(tar)
                _check_label(tar, next(members, None))
                yield from (_item(tar, member) for member in members)
        except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError, ArithmeticError) as error:
            raise Damaged(error) from None


def read_file(file: Path, unlock: Unlock, scratch: Path) -> Iterator[Item]:
    with file.open("rb") as sealed:
        yield from read(sealed, unlock(needs_passphrase(sealed)), scratch)


def dated_name(zoo_id: str, now: float) -> str:
    return f"zoo-{zoo_id}-{datetime.fromtimestamp(now, UTC):%Y%m%dT%H%M%SZ}.tar.gz.age"


def latest_in(folder: Path) -> Path | None:
    """Give the latest dated backup in a folder, of whichever Zoo."""
    dated = (file for file in folder.iterdir() if DATED.fullmatch(file.name))
    return max(dated, key=lambda file: file.name.rpartition("-")[2], default=None)


def prune(newest: Path, zoo_id: str, keep: int) -> list[str]:
    """Remove this Zoo's oldest dated backups beside `newest`, which stays whatever the clock has done."""
    ours = (name for name in os.listdir(newest.parent) if (found := DATED.fullmatch(name)) and found["zoo"] == zoo_id)
    doomed = [name for name in sorted(ours, reverse=True) if name != newest.name][keep - 1 :]
    for name in doomed:
        Folder(newest.parent).remove(name)
    return doomed


def _pack(items: Iterable[Item], plain: IO[bytes]) -> None:
    label = json.dumps({"format": FORMAT}).encode()
    with tarfile.open(fileobj=plain, mode="w:gz", compresslevel=3, format=tarfile.PAX_FORMAT) as tar:
        tar.addfile(_member(Item(LABEL, 0o600, 0, len(label), io.BytesIO())), io.BytesIO(label))
        for item in items:
            tar.addfile(_member(item), item.content)


def _member(item: Item) -> tarfile.TarInfo:
    member = tarfile.TarInfo(item.name)
    member.type = tarfile.DIRTYPE if item.content is None else tarfile.REGTYPE
    member.mode, member.size = item.mode, item.size
    # A dropped file is known again by its time to the nanosecond, which a float would round.
    member.pax_headers = {"mtime": f"{Decimal(item.modified_ns).scaleb(-9):f}"}
    return member


def _item(tar: tarfile.TarFile, member: tarfile.TarInfo) -> Item:
    if not (member.isdir() or member.isreg()) or member.issparse() or member.size > MAX_FILE_BYTES:
        raise ZooError(f"the backup holds {member.name[:200]!r}, a link or a special file, which no Zoo writes")
    modified = int(Decimal(member.pax_headers.get("mtime", member.mtime)).scaleb(9))
    return Item(member.name, member.mode & 0o777, modified, member.size, tar.extractfile(member))


def _check_label(tar: tarfile.TarFile, member: tarfile.TarInfo | None) -> None:
    file = tar.extractfile(member) if member and member.name == LABEL and member.isreg() else None
    try:
        label = parse_json(file.read(4096)) if file else {}
    except ZooError as error:
        raise Damaged(error) from None
    check_format(label.get("format") if isinstance(label, dict) else None)
