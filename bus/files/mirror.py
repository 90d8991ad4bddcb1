"""Copies each signal that is not private into the shared folders, for people and scripts to read."""

import asyncio
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress

from bus.log import SignalLog
from bus.signal import BROADCAST, LOCAL, NAME, Signal
from zoolib.database import Database, Schema
from zoolib.folder import Folder, Missing

KEEP_FILES = 1000  # In each folder.
BATCH = 256
COPY_NAME = re.compile(r"zoo-(\d{12})-[a-z_]+\.json")
_READABLE = json.JSONEncoder(ensure_ascii=False)
SCHEMA = Schema("mirror", ["CREATE TABLE mirrored (seq INTEGER NOT NULL); INSERT INTO mirrored VALUES (0)"])


class Mirror:
    """Follows the log from a stored position, so a crash or an absent disk only delays the copies."""

    def __init__(self, db: Database, log: SignalLog, shared: Folder) -> None:
        self._db, self._log, self._shared = db, log, shared
        self._written = 0
        self.copies_private = False
        self._may_hold_private = True  # An earlier version, or another setting, may have copied some.
        db.migrate(SCHEMA)

    async def catch_up(self) -> None:
        """Copy the signals that are new since the last call.

        What comes meanwhile is left for the next call, or a steady stream would be copied one by one.
        """
        if self._may_hold_private and not self.copies_private:
            await self._withdraw_private()
        self._may_hold_private = self.copies_private
        while batch := self._log.search(after=self._db.value("SELECT seq FROM mirrored"), limit=BATCH):
            wanted = {seq: signal for seq, signal in batch.items() if self.copies_private or not signal.private}
            await asyncio.to_thread(write_copies, self._shared, wanted)
            self._db.run("UPDATE mirrored SET seq = ?", max(batch))
            self._written += len(batch)
            if self._written >= KEEP_FILES:
                await self.prune(before=0)
            if len(batch) < BATCH:
                return

    async def prune(self, before: float) -> None:
        """Remove our copies that are older than `before` or beyond a folder's limit, and nobody else's files."""
        self._written = 0
        await asyncio.to_thread(self._prune, before)

    async def _withdraw_private(self) -> None:
        def find() -> dict[str, int]:
            names = ((folder, name) for folder in self._folders() for name in self._shared.names(folder))
            return {f"{folder}/{name}": int(copy[1]) for folder, name in names if (copy := COPY_NAME.fullmatch(name))}

        copies = await asyncio.to_thread(find)
        private = self._log.private_among(list(copies.values()))
        for path in (path for path, seq in copies.items() if seq in private):
            with suppress(Missing):
                await asyncio.to_thread(self._shared.remove, path)

    def _prune(self, before: float) -> None:
        for folder in self._folders():
            with self._shared.directory(folder) as opened:
                copies = sorted(filter(COPY_NAME.fullmatch, os.listdir(opened)))
                for index, name in enumerate(copies):
                    with suppress(FileNotFoundError):
                        if len(copies) - index <= KEEP_FILES and os.lstat(name, dir_fd=opened).st_mtime >= before:
                            break
                        os.unlink(name, dir_fd=opened)

    def _folders(self) -> Iterator[str]:
        for top in ("inbox", "outbox", "signals"):
            if self._shared.exists(top):
                yield top
                yield from (entry.path for entry in self._shared.entries(top) if entry.is_dir and top != "signals")


def write_copies(shared: Folder, batch: dict[int, Signal]) -> None:
    shared.spread(
        (_folders_for(signal), f"zoo-{seq:012}-{signal.type}.json", _READABLE.encode(signal.as_json()).encode() + b"\n")
        for seq, signal in batch.items()
    )


def _folders_for(signal: Signal) -> Iterator[str]:
    if signal.to == BROADCAST:
        yield "signals"
    elif NAME.fullmatch(signal.to):
        yield f"inbox/{signal.to}"
    if signal.principal != LOCAL and NAME.fullmatch(signal.principal):
        yield f"outbox/{signal.principal}"
