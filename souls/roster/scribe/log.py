"""wiki/log.md: one line for each thing that happened, ending in a mark by which a retried run knows it."""

import re
from datetime import datetime

from bridges.host.messages import GivenSignal
from souls.roster.habits import fingerprint, keep_newest, read, walk, write
from souls.roster.scribe import entries
from souls.work import Work

LOG, OLD_LOGS = "wiki/log.md", "wiki/log"
MOST_KB = 1024  # With one more batch, the log must still be a file that a soul may append to.
HEADING = "# Log\n\nWhat the fleet has said and done, oldest first. Earlier parts are in `log/`.\n\n"
_ENTRY = re.compile(r"^- .* (`[0-9a-f]{12}`)$", re.MULTILINE)
_OLD_LOG = r"\d{4}-\d\d-\d\d-\d{6}-run\d+\.md"


def current(work: Work) -> str:
    """Read the log. A log that is missing is begun, and one that cannot be read is put aside."""
    text = read(work, LOG)
    if text is None and walk(work, LOG):
        _rotate(work)
    if text is None:
        write(work, LOG, HEADING)
    return HEADING if text is None else text


def add(work: Work, signals: list[GivenSignal]) -> int:
    if not (told := [(signal, words) for signal in signals if (words := entries.words_for(signal))]):
        return 0
    size, unknown = _survey(work)
    new = [_entry(work, signal, words) for signal, words in told if _mark(signal) not in unknown]
    if new and size > min(work.options["log_kb"], MOST_KB) * 1024:
        _rotate(work)
        size, unknown = _survey(work)
    if new:
        added = ("" if unknown[-1:] in ("", "\n") else "\n") + "".join(new)
        work.call("file_append", path=LOG, text=added)
        work.memory["log_bytes"] = size + len(added.encode())
    return len(new)


def entries_after(work: Work, text: str, mark: str | None) -> list[str]:
    if mark and mark not in text and (old := walk(work, OLD_LOGS)):
        latest = max(old, key=lambda file: file["modified_ns"])["path"]
        text = f"{read(work, latest) or ''}\n{text}"
    lines = [found[0] for found in _ENTRY.finditer(text)]
    marks = [mark_in(line) for line in lines]
    return lines[marks.index(mark) + 1 :] if mark in marks else lines


def is_log(path: str) -> bool:
    return path == LOG or bool(re.fullmatch(f"{OLD_LOGS}/{_OLD_LOG}", path))


def mark_in(entry: str) -> str:
    return entry.rsplit(" ", 1)[1]


def _survey(work: Work) -> tuple[int, str]:
    """Give the log's size, and its text only if a failed run or a person changed it, since all reads are recorded."""
    sizes = [file["size"] for file in walk(work, LOG)]
    if sizes == [work.memory.get("log_bytes")]:
        return sizes[0], ""
    text = current(work)
    return sum(file["size"] for file in walk(work, LOG)), text


def _rotate(work: Work) -> None:
    work.call("file_move", path=LOG, to=f"{OLD_LOGS}/{work.now:%Y-%m-%d-%H%M%S}-run{work.run}.md")
    keep_newest(work, OLD_LOGS, work.options["logs_kept"], _OLD_LOG)


def _mark(signal: GivenSignal) -> str:
    """Make a signal's mark. A signed signal's id is a hash already, but a dropped file's is any text."""
    return f"`{signal['id'][:12] if signal['verified'] else fingerprint(signal['id'])}`"


def _entry(work: Work, signal: GivenSignal, words: str) -> str:
    is_believed = signal["verified"] and 0 < signal["timestamp"] < work.now.timestamp()
    when = datetime.fromtimestamp(signal["timestamp"], work.now.tzinfo) if is_believed else work.now
    return f"- {when:%Y-%m-%d %H:%M} {words} {_mark(signal)}\n"
