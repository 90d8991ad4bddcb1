"""What the duties have in common. A soul of the operator's own may import these too."""

import hashlib
import itertools
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import TypedDict, TypeVar, cast

from bridges.fleet.capability import FleetFacts
from souls.powers import CapabilityMethod
from souls.work import Work
from zoolib.errors import Denied, ZooError
from zoolib.text import some, to_json

MAX_PAGE_BYTES = 2 << 20
MAX_PATH_CHARS = 1024
MAX_WALKED = 100_000
BATCH = 200  # Files in one call, and so in one entry of the audit log.
MAX_JUDGED = 300
MAX_JUDGEMENT_CHARS = 4000
OUTDATED = " Some of what it judged has gone since."
PLAINLY = "Write plain text, with no Markdown."
DATED, FINGERPRINTED = r"\d{4}-\d\d(-\d\d)?\.md", r".*-[0-9a-f]{12}\.md"
_WALK_STEP = 5000


R = TypeVar("R")


class File(TypedDict):
    path: str
    size: int
    modified_ns: int


def use(work: Work, method: CapabilityMethod[R], /, **arguments: object) -> R:
    """Do `work.call` with a method's declaration in the place of its name, which gives the result its type."""
    return cast(R, work.call(method.__name__, **arguments))


def fingerprint(value: object) -> str:
    return hashlib.sha256(to_json(value).encode(errors="replace")).hexdigest()[:12]


def may_use(work: Work, method: str) -> bool:
    """Says whether the soul holds a method that its duty needs now. If not, the refusal goes to the audit log."""
    if not (is_held := work.holds(method)):
        with suppress(Denied):
            work.call(method)
    return is_held


def walk(work: Work, folder: str) -> list[File]:
    """Lists the files beneath a folder, each with `path`, `size` and `modified_ns`.

    Hidden ones are left out. So are those that cannot be opened by name, which the reply names.
    """
    return walk_with_skipped(work, folder)[0]


def walk_with_skipped(work: Work, folder: str, **more: object) -> tuple[list[File], list[str]]:
    """Gives what `walk` does, and the paths of the files and folders that it could not open.

    `more` has further arguments for `file_walk`.
    """
    found = []
    for skip in range(0, MAX_WALKED, _WALK_STEP):
        found += work.call("file_walk", path=folder, skip=skip, limit=_WALK_STEP, skipped=True, **more)
        if len(found) < skip + _WALK_STEP:
            break
    else:
        work.notes.append(f"Only the first {MAX_WALKED:,} files of {folder} were looked at; move some away.")
    files, skipped = [], {}
    for file in (file for file in found if "/." not in file["path"]):
        if why := file.get("skipped") or ("its path is too long" if len(file["path"]) > MAX_PATH_CHARS else ""):
            skipped[file["path"]] = f"{file['path'][:200]} ({why})"
        else:
            files.append(file)
    if skipped:
        work.notes.append(f"Skipped: {some(list(skipped.values()))}.")
    return files, list(skipped)


def read(work: Work, path: str) -> str | None:
    """Read a file's text. Give None for one that is missing, too large or not text."""
    try:
        text: str | None = work.call("file_load", path=path)
    except ZooError:
        return None
    return text


def wiki_pages(work: Work, files: Iterable[File]) -> Iterable[tuple[str, str | None]]:
    """Yield each Markdown file's path and text. The text is None if it cannot be read, and the reply names it."""
    paths, unread = [file["path"] for file in files if file["path"].lower().endswith(".md")], list[str]()
    while paths:
        texts = work.call("file_load_each", paths=paths[:BATCH])
        yield from zip(paths, texts, strict=False)
        unread += [path for path, text in zip(paths, texts, strict=False) if text is None]
        paths = paths[len(texts) :]
    if unread:
        work.notes.append(f"Not read: {some(unread)}. Save a page as UTF-8 text of up to {MAX_PAGE_BYTES >> 20} MiB.")


def write(work: Work, path: str, text: str) -> None:
    work.call("file_write", path=path, text=text)


def keep_newest(work: Work, folder: str, most: int, named: str) -> None:
    """Remove all but the newest files whose names match `named`. The folder may hold the operator's files too."""
    ours = (file for file in walk(work, folder) if re.fullmatch(named, file["path"].rpartition("/")[2]))
    for file in sorted(ours, key=lambda file: (file["modified_ns"], file["path"]))[: -max(1, most)]:
        work.call("file_remove", path=file["path"])


def send_once(work: Work, signal: str, to: str, /, **data: object) -> None:
    """Send a signal, unless an earlier attempt at this run has. This needs the `fleet` capability."""
    sent = ((s["from"], s["signal"], s["to"], s["data"]) for s in use(work, FleetFacts.fleet_thread))
    if (work.name, signal, to, data) not in sent:
        work.send(signal, to, **data)


def judge(work: Work, facts: Iterable[object], task: str, material: str) -> str:
    """Ask the model about `material` if one of `facts` is new to it. Otherwise give its last answer again.

    Name each fact by what stays the same while it lasts, and not by a figure that moves.
    """
    marks = sorted(map(fingerprint, itertools.islice(facts, MAX_JUDGED)))
    last = work.memory.get("judgement", {"of": [], "text": ""})
    if not marks:
        work.memory.pop("judgement", None)
        return ""
    if set(marks) <= set(last["of"]):
        return f"{last['text']}{'' if marks == last['of'] else OUTDATED}"
    text = None if work.request.get("first") else work.think(f"{task} {PLAINLY}", material)
    if not text:
        return ""
    dated = f"{text.strip()[:MAX_JUDGEMENT_CHARS]}\n\n(The model's view, of {work.now:%Y-%m-%d %H:%M}.)"
    work.memory["judgement"] = {"of": marks, "text": dated}
    return dated
