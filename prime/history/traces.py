"""Erases a forgotten lesson from the database, where it lies in the prompts and recordings of earlier runs."""

import asyncio
import base64
import json
import zlib
from contextlib import closing
from pathlib import Path

from bridges.host.messages import Json
from bridges.learning.erasing import Erased
from prime.history.recordings import Recordings
from prime.history.runs import MessagesRow, Runs
from prime.history.steps import Steps
from zoolib.database import Database

FORGOTTEN = "(a forgotten lesson)"
MAX_RECORDING_BYTES = 64 << 20  # A soul packs its own recording, so one may swell without end.


async def erase_traces(db: Database, runs: Runs, recordings: Recordings, steps: Steps, erased: Erased) -> None:
    """Erase what the Zoo added to prompts. What the operator and the model said to each other stays."""
    texts = sorted(erased.texts, key=len, reverse=True)
    rows, recorded = await asyncio.to_thread(_find, db.path, texts)
    steps.erase(texts)
    for run in recorded:
        recordings.remove(run)
    for row in rows:
        runs.rewrite_messages(row, lambda message: _cleaned(message, erased.ids, texts))
        await asyncio.sleep(0)
    db.run("PRAGMA wal_checkpoint(TRUNCATE)")  # The log still holds the pages as they were.


def _find(path: Path, texts: list[str]) -> tuple[list[MessagesRow], list[int]]:
    """Search on a connection of its own, since a month of runs takes too long for the event loop."""
    encoded = [json.dumps(text)[1:-1].encode() for text in texts]

    def holds_a_text(packed: str) -> bool:
        recording = _unpacked(packed)
        return any(text in recording for text in encoded)

    with closing(Database(path, readonly=True)) as db:
        return Runs(db).messages_with(texts), Recordings(db).matching(holds_a_text)


def _unpacked(untrusted_recording: str) -> bytes:
    try:
        return zlib.decompressobj().decompress(base64.b64decode(untrusted_recording), MAX_RECORDING_BYTES)
    except (ValueError, zlib.error):
        return b""


def _cleaned(message: Json, ids: set[str], texts: list[str]) -> Json:
    if isinstance(notes := message.get("notes"), dict):
        message["notes"] = {key: note for key, note in notes.items() if key.removeprefix("lesson:") not in ids}
    if isinstance(message.get("api_content"), str):
        for text in texts:
            message["api_content"] = message["api_content"].replace(text, FORGOTTEN)
    return message
