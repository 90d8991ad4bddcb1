"""Notices that a file which the Zoo cannot make again is lost, so that no new one takes its place unasked."""

import os
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from bridges.host.paths import Roots
from zoolib.errors import ZooError

if TYPE_CHECKING:
    from zoolib.database import Database

CHECKPOINT = "audit.checkpoint"  # Written when the database is first used, and so the proof that there was one.
RESCUED = "zoo.db.rescued"
SECRETS, BRAID = "secrets.enc", "braid.db"
_OPTIONAL = (SECRETS, BRAID)
_MARK = ".made"  # The ending of an empty file that proves that there was one of those.


class _Vital(NamedTuple):
    what: str
    remains: tuple[str, ...]  # The files of `private/` that are of no use without it.


_FILES = {
    "zoo.db": _Vital("the database", ("zoo.db-wal", "zoo.db-shm", RESCUED, CHECKPOINT)),
    "prime.key": _Vital("Prime's key", (CHECKPOINT,)),
    SECRETS: _Vital("the store of secrets", (SECRETS + _MARK,)),
    "secrets.key": _Vital("the key of the secrets", (SECRETS, SECRETS + _MARK)),
    BRAID: _Vital("the braid", (f"{BRAID}-wal", f"{BRAID}-shm", BRAID + _MARK)),
}


class Lost(ZooError):
    """A file that the Zoo cannot make again is gone."""


def is_gone(file: Path) -> bool:
    try:
        return file.stat().st_size == 0
    except OSError as error:  # Whoever opens it reports any other fault.
        return isinstance(error, FileNotFoundError)


def remember(roots: Roots) -> None:
    """Note that the home has its secrets or its braid, which not every home has."""
    for name in _OPTIONAL:
        if not (is_gone(roots.private / name) or (roots.private / f"{name}{_MARK}").exists()):
            (roots.private / f"{name}{_MARK}").touch(0o600)


def find(roots: Roots) -> list[Path]:
    """Return the vital files that this home has had, and that are gone."""
    had = [roots.private / name for name in _OPTIONAL if os.path.exists(roots.private / f"{name}{_MARK}")]
    has_secrets = os.path.exists(roots.private / SECRETS) and not is_gone(roots.private / SECRETS)
    if has_secrets and os.path.exists(roots.kapnet / "keys"):  # Else that disk is away.
        had.append(roots.kapnet / "secrets.key")
    if os.path.exists(roots.private / CHECKPOINT):
        had = [roots.database, roots.private / "prime.key", *had]
    return list(filter(is_gone, had))


def require_whole(roots: Roots) -> None:
    """Raise, with the ways back, if a vital file is gone."""
    if not (lost := next(iter(find(roots)), None)):
        return
    way_back = "Put it back"
    if lost == roots.database:
        with suppress(FileNotFoundError):
            saved = time.strftime("%Y-%m-%d %H:%M", time.localtime((roots.private / RESCUED).stat().st_mtime))
            way_back = f"Rename {RESCUED}, which Prime saved beside it at {saved}, to zoo.db"
    raise Lost(
        f"{_FILES[lost.name].what} {lost} is missing or empty. {way_back}, or run `zoo restore BACKUP --missing`. "
        "`zoo init --accept-loss` goes on without it"
    )


def rescue(db: "Database") -> None:
    """Save a database that was removed while it was open. Its content lasts only as long as this connection."""
    import sqlite3  # Slow, and `zoo status` loads this module.

    db.run("PRAGMA wal_checkpoint(TRUNCATE)")  # A log that stayed behind would be replayed into the next file.
    draft = db.path.with_name(f"{RESCUED}.part")
    draft.unlink(missing_ok=True)
    draft.touch(0o600)
    with closing(sqlite3.connect(draft)) as copy:
        db.connection.backup(copy)
    draft.rename(db.path.with_name(RESCUED))


def set_aside(roots: Roots, lost: list[Path]) -> Path:
    """Move away what belongs to lost files, and would not fit others. Returns where it went."""
    import shutil

    remains = dict.fromkeys(roots.private / name for file in lost for name in _FILES[file.name].remains)
    (folder := roots.private / f"lost-{time.time_ns()}").mkdir(0o700)
    # The proofs go last, so the loss is still seen if this is cut.
    for file in sorted([*lost, *remains], key=lambda file: file.name.endswith((CHECKPOINT, _MARK))):
        with suppress(FileNotFoundError):
            shutil.move(file, folder / file.name)
    return folder
