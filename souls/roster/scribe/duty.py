"""Turns signals into wiki/log.md. Each day it indexes the wiki and has the log summed up."""

from bridges.host.messages import GivenSignal
from souls.roster import markdown
from souls.roster.habits import DATED, PLAINLY, keep_newest, read
from souls.roster.scribe import index, log
from souls.roster.scribe.entries import is_routine
from souls.work import Work

SUMMARIES = "wiki/summaries"
MONTHS_KEPT = 24
MOST_SUMMED_UP = 80
SUM_UP = (
    "Sum up these entries of the fleet's log for the operator, in one short paragraph. What went wrong comes first."
)


def run(work: Work) -> str:
    text = log.current(work)
    lines = [index.renew(work)]
    if not work.request.get("first"):
        lines.append(_sum_up(work, text))
    return "\n".join(lines)


def on_signals(work: Work, signals: list[GivenSignal]) -> str:
    return f"Logged {log.add(work, signals)}."


def _sum_up(work: Work, text: str) -> str:
    """Have the model sum up the new entries. Good runs that wrote nothing count only in the very first summary."""
    last = work.memory.get("summed_up")
    entries = log.entries_after(work, text, last)
    news = [entry for entry in entries if not is_routine(entry)] or ([] if last else entries)
    if not news:
        return "The log holds nothing new to sum up."
    path, mark = f"{SUMMARIES}/{work.now:%Y-%m}.md", log.mark_in(entries[-1])
    month = read(work, path)
    if mark in (month or ""):  # A retried run.
        work.memory["summed_up"] = mark
        return f"The summary is in {path}."
    counts = f"{markdown.counted(len(entries), 'event')} logged, {sum(map(is_routine, entries)):,} of them routine"
    summary = work.think(
        f"{SUM_UP} {PLAINLY}", "\n".join([counts, *reversed(news[-MOST_SUMMED_UP:])]), source="the log, newest first"
    )
    if not summary:
        return f"{counts}."
    heading = "" if month else markdown.page(f"Summaries of {work.now:%B %Y}")
    body = f"\n## {work.now:%Y-%m-%d %H:%M}\n\n{markdown.quoted(summary, 4000)}\n\n{counts}, up to {mark}.\n"
    work.call("file_append", path=path, text=heading + body)
    keep_newest(work, SUMMARIES, MONTHS_KEPT, DATED)
    work.memory["summed_up"] = mark
    return summary
