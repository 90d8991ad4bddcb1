"""Erases a forgotten lesson from the database, where it lies in the prompts and recordings of earlier runs."""

import asyncio
import base64
import json
import zlib
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from bridges.learning.erasing import Erased
from zoolib.database import Database
from zoolib.text import to_json

FORGOTTEN = "(a forgotten lesson)"
MAX_TAPE_BYTES = 64 << 20  # A soul packs its own tape, so one may swell without end.


async def erase_traces(db: Database, erased: Erased) -> None:
    """Erase what the Zoo added to prompts. What the operator and the model said to each other stays."""
    texts = sorted(erased.texts, key=len, reverse=True)
    found = await asyncio.to_thread(_find, db.path, texts)
    for run in found["tapes"]:
        db.run("DELETE FROM tapes WHERE run = ?", run)
    for table in ("conversations", "transcripts"):
        for row in found[table]:
            if stored := db.value(f"SELECT messages FROM {table} WHERE rowid = ?", row):
                messages = [_cleaned(message, erased.ids, texts) for message in json.loads(stored)]
                db.run(f"UPDATE {table} SET messages = ? WHERE rowid = ?", to_json(messages), row)
            await asyncio.sleep(0)
    db.run("PRAGMA wal_checkpoint(TRUNCATE)")  # The log still holds the pages as they were.


def _find(path: Path, texts: list[str]) -> dict[str, list[int]]:
    """Search on a connection of its own, since a month of runs takes too long for the event loop."""
    stored, taped = [to_json(text)[1:-1] for text in texts], [json.dumps(text)[1:-1].encode() for text in texts]
    with closing(Database(path, readonly=True)) as db:

        def rows(table: str, column: str, holds: Callable[[str], bool]) -> list[int]:
            return [row for row, value in db.run(f"SELECT rowid, {column} FROM {table}") if holds(value)]

        def is_in_messages(messages: str) -> bool:
            return any(text in messages for text in stored)

        return {
            "conversations": rows("conversations", "messages", is_in_messages),
            "transcripts": rows("transcripts", "messages", is_in_messages),
            "tapes": rows("tapes", "tape", lambda tape: any(map(_unpacked(tape).__contains__, taped))),
        }


def _unpacked(untrusted_tape: str) -> bytes:
    try:
        return zlib.decompressobj().decompress(base64.b64decode(untrusted_tape), MAX_TAPE_BYTES)
    except (ValueError, zlib.error):
        return b""


def _cleaned(message: dict[str, Any], ids: set[str], texts: list[str]) -> dict[str, Any]:
    if isinstance(notes := message.get("notes"), dict):
        message["notes"] = {key: note for key, note in notes.items() if key.removeprefix("lesson:") not in ids}
    if isinstance(message.get("api_content"), str):
        for text in texts:
            message["api_content"] = message["api_content"].replace(text, FORGOTTEN)
    return message
