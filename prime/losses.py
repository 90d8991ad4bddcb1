"""Notices that the database or Prime's key is lost, so that no new one takes its place unasked."""

import os
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from identities.errors import ZooError
from prime.home import Roots

if TYPE_CHECKING:
    from bus.database import Database

CHECKPOINT = "audit.checkpoint"  # Written when the database is first used, and so the proof that there was one.
RESCUED = "zoo.db.rescued"


class Lost(ZooError):
    """A file that the Zoo cannot make again is gone."""


def is_gone(file: Path) -> bool:
    try:
        return file.stat().st_size == 0
    except OSError as error:  # Whoever opens it reports any other fault.
        return isinstance(error, FileNotFoundError)


def require_whole(roots: Roots) -> None:
    """Raise, with the ways back, if a Zoo has run here and its database or Prime's key is gone."""
    if not os.path.exists(roots.private / CHECKPOINT):
        return
    way_back = "Put it back"
    if is_gone(roots.database):
        lost = f"the database {roots.database}"
        with suppress(FileNotFoundError):
            saved = time.strftime("%Y-%m-%d %H:%M", time.localtime((roots.private / RESCUED).stat().st_mtime))
            way_back = f"Rename {RESCUED}, which Prime saved beside it at {saved}, to zoo.db"
    elif is_gone(roots.private / "prime.key"):
        lost = f"Prime's key {roots.private / 'prime.key'}"
    else:
        return
    raise Lost(
        f"{lost} is missing or empty. {way_back}, or run `zoo restore BACKUP --missing`. "
        "`zoo init --accept-loss` goes on without it"
    )


def rescue(db: "Database") -> None:
    """Save a database that was removed while it was open. Its content lasts only as long as this connection."""
    db.run("PRAGMA wal_checkpoint(TRUNCATE)")  # A log that stayed behind would be replayed into the next file.
    draft = db.path.with_name(f"{RESCUED}.part")
    draft.unlink(missing_ok=True)
    draft.touch(0o600)
    with closing(sqlite3.connect(draft)) as copy:
        db.connection.backup(copy)
    draft.rename(db.path.with_name(RESCUED))


def set_aside(roots: Roots) -> Path | None:
    """Move away what belongs to a lost database or key, and would not fit another. Returns where it went."""
    names = [CHECKPOINT]
    if is_gone(roots.database):
        names += [RESCUED, *(roots.database.name + ending for ending in ("", "-wal", "-shm"))]
    if is_gone(roots.private / "prime.key"):
        names.append("prime.key")
    found = [roots.private / name for name in names if (roots.private / name).exists()]
    if not found:
        return None
    (folder := roots.private / f"lost-{time.time_ns()}").mkdir(0o700)
    for file in reversed(found):  # The checkpoint goes last, so the loss is still seen if this is cut.
        file.rename(folder / file.name)
    return folder
