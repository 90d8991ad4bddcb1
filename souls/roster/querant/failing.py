"""Words the source that has failed for longest in Querant's alert, and reads it back for Sage."""

import re
from typing import NamedTuple

ALERT = "sources"
_WORDED = re.compile(
    r"could not be read\. ([^\s`]+), one of its (feeds|pages), has failed in (\d{1,9}) runs since ([\d-]+):"
)


class Streak(NamedTuple):
    url: str
    option: str
    runs: int
    since: str

    def __str__(self) -> str:
        more = f", one of its {self.option}, has failed in {self.runs} runs since {self.since}"
        return self.url + (more if self.runs > 1 else "")


def streak_in(alert: str) -> Streak | None:
    found = _WORDED.search(alert)
    return found and Streak(found[1], found[2], int(found[3]), found[4])
