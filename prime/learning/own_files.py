"""A soul's `self-improving/` folder, which it can read and only Prime writes."""

from datetime import datetime
from pathlib import Path

from bridges.learning.records import Json
from identities.folder import Folder
from identities.text import one_line
from prime.learning.ledger import Ledger

FOLDER = "self-improving/"
MAX_BYTES = 64 << 20


def file_correction(home: Path, lesson: Json, text: str, heard: str, now: datetime) -> None:
    facts = f"**Lesson:** {lesson['id']}, strike {lesson['strikes']}, heard as {heard}"
    entry = f"\n## {now:%Y-%m-%d %H:%M} — {one_line(text, 80)}\n\n**Content:** {one_line(text, 2000)}\n\n{facts}\n"
    home.mkdir(0o700, parents=True, exist_ok=True)
    Folder(home, 0o600).append_text(f"{FOLDER}corrections.md", entry, MAX_BYTES)


def violations(home: Path, strict: bool) -> Ledger:
    return Ledger(Folder(home, 0o600), "violations", strict, FOLDER)
