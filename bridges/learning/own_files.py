"""Keeps a soul's `self-improving/` folder, which the soul can read and only Prime writes."""

import re
from collections.abc import Collection
from datetime import datetime
from pathlib import Path

from bridges.host.messages import Lesson
from bridges.learning.bank import said
from bridges.learning.ledger import Ledger
from zoolib.folder import Folder
from zoolib.text import mark_of, one_line

FOLDER = "self-improving/"
CORRECTIONS = f"{FOLDER}corrections.md"
MAX_BYTES = 64 << 20
_ENTRY = re.compile(r"\n?^## .*\n\n\*\*Content:\*\* (.*)\n\n\*\*Lesson:\*\* (.+), strike \d+, heard as (\S+)$\n?", re.M)


def file_correction(home: Path, lesson: Lesson, text: str, heard: str, now: datetime) -> None:
    facts = f"**Lesson:** {lesson['id']}, strike {lesson['strikes']}, heard as {heard}"
    entry = f"\n## {now:%Y-%m-%d %H:%M} — {one_line(text, 80)}\n\n**Content:** {one_line(text, 2000)}\n\n{facts}\n"
    home.mkdir(0o700, parents=True, exist_ok=True)
    folder = Folder(home, 0o600)
    if folder.exists(CORRECTIONS) and mark_of(folder.read(CORRECTIONS, MAX_BYTES))[1] != "utf-8":
        folder.write(CORRECTIONS, _corrections(home).encode())  # The soul reads only its end, which has no mark.
    folder.append_text(CORRECTIONS, entry, MAX_BYTES)


def heard_ids(home: Path) -> list[str]:
    """Give the id of each correction that is filed here."""
    return [entry[3] for entry in _ENTRY.finditer(_corrections(home))]


def erase_corrections(home: Path, ids: Collection[str], texts: Collection[str]) -> None:
    unwanted, before = set(map(said, texts)), _corrections(home)
    after = _ENTRY.sub(lambda entry: "" if entry[2] in ids or said(entry[1]) in unwanted else entry[0], before)
    if after != before:
        Folder(home, 0o600).write(CORRECTIONS, after.encode())


def _corrections(home: Path) -> str:
    folder = Folder(home, 0o600)
    return folder.read_text(CORRECTIONS, MAX_BYTES) if folder.exists(CORRECTIONS) else ""


def violations(home: Path, strict: bool) -> Ledger:
    return Ledger(Folder(home, 0o600), "violations", strict, FOLDER)
