"""Words the sources that fail in Querant's alert, and reads them back for Sage."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from zoolib.urls import name_of

ALERT = "sources"
MOST_CHARS = 1400  # They follow an error of 500 in an alert of 2,000.
_HEADING = " Failing again: "
_WORDED = re.compile(r"([^\s`]+) \(one of its (feeds|pages), (\d{1,9}) runs in a row since ([\d-]+)\)")


class Streak(NamedTuple):
    url: str
    option: str
    runs: int
    since: str


def worded(error: str, streaks: list[Streak]) -> str:
    """Follow an error with the sources that have failed more than once, as far as they fit, the longest first."""
    listed = ""
    for url, option, runs, since in sorted(streaks, key=lambda streak: -streak.runs):
        words = f"{name_of(url)} (one of its {option}, {runs} runs in a row since {since}); "
        if runs > 1 and len(listed + words) <= MOST_CHARS:
            listed += words
    error = error.replace(_HEADING.strip(), _HEADING.strip().lower())  # A server chooses some of its words.
    return f"{error}{_HEADING}{listed[:-2]}." if listed else error


def streaks_in(alert: str) -> Iterator[Streak]:
    """Yield what `worded` has listed. Each URL is as `name_of` shows it."""
    for url, option, runs, since in _WORDED.findall(alert.partition(_HEADING)[2]):
        yield Streak(url, option, int(runs), since)
