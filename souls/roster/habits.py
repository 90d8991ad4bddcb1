"""What the duties have in common. A soul of the operator's own may import these too."""

import hashlib
import itertools
from collections.abc import Iterable
from typing import Any

from identities.errors import ZooError
from identities.text import to_json
from souls.work import Work

MAX_PAGE_BYTES = 2 << 20
MAX_WALKED = 100_000
MAX_JUDGED = 300
MAX_JUDGEMENT_CHARS = 4000
PLAINLY = "Write plain text, with no Markdown."
_WALK_STEP = 5000


def fingerprint(value: object) -> str:
    return hashlib.sha256(to_json(value).encode(errors="replace")).hexdigest()[:12]


def walk(work: Work, folder: str) -> list[dict[str, Any]]:
    """The files beneath a folder, each with `path`, `size` and `modified_ns`. Hidden ones are left out."""
    found = []
    for skip in range(0, MAX_WALKED, _WALK_STEP):
        found += work.call("file_walk", path=folder, skip=skip, limit=_WALK_STEP)
        if len(found) < skip + _WALK_STEP:
            break
    return [file for file in found if "/." not in file["path"]]


def read(work: Work, path: str) -> str | None:
    """None for a file that is missing, too large or not text."""
    try:
        text: str | None = work.call("file_load", path=path)
    except ZooError:
        return None
    return text


def wiki_pages(work: Work, files: Iterable[dict[str, Any]]) -> Iterable[tuple[str, str | None]]:
    """The path and the text of each Markdown file."""
    for file in files:
        if file["path"].lower().endswith(".md"):
            yield file["path"], read(work, file["path"]) if file["size"] <= MAX_PAGE_BYTES else None


def write(work: Work, path: str, text: str) -> None:
    work.call("file_write", path=path, text=text)


def keep_newest(work: Work, folder: str, most: int) -> None:
    """Only for a folder that holds nothing but the duty's own output."""
    for file in sorted(walk(work, folder), key=lambda file: (-file["modified_ns"], file["path"]))[most:]:
        work.call("file_remove", path=file["path"])


def send_once(work: Work, signal: str, to: str, /, **data: object) -> None:
    """A retried run finds what its first attempt sent. This needs the `fleet` capability."""
    sent = ((s["from"], s["signal"], s["to"], s["data"]) for s in work.call("fleet_thread"))
    if (work.name, signal, to, data) not in sent:
        work.send(signal, to, **data)


def judge(work: Work, facts: Iterable[object], task: str, material: str) -> str:
    """The model's word on `material`, asked for only when one of `facts` is new to it. Else its last word stands.

    Name each fact by what stays the same while it lasts, and not by a figure that moves.
    """
    marks = sorted(map(fingerprint, itertools.islice(facts, MAX_JUDGED)))
    last = work.memory.get("judgement", {"of": [], "text": ""})
    if not marks:
        work.memory.pop("judgement", None)
        return ""
    if set(marks) <= set(last["of"]):
        return str(last["text"])
    text = None if work.request.get("first") else work.think(f"{task} {PLAINLY}", material)
    if not text:
        return ""
    dated = f"{text.strip()[:MAX_JUDGEMENT_CHARS]}\n\n(The model's view, of {work.now:%Y-%m-%d %H:%M}.)"
    work.memory["judgement"] = {"of": marks, "text": dated}
    return dated
