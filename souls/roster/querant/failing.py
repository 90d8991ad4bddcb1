"""Words the source that has failed for longest in Querant's alert, and reads it back for Sage."""

import re
from typing import NamedTuple

ALERT = "sources"
_WORDED = re.compile(r"be read\. ([^\s`]+): .* \(One of its (feeds|pages); (\d{1,9}) runs in a row since ([\d-]+)\.\)$")


class Streak(NamedTuple):
    url: str
    option: str
    runs: int
    since: str

    @property
    def remark(self) -> str:
        return f" (One of its {self.option}; {self.runs} runs in a row since {self.since}.)" if self.runs > 1 else ""


def streak_in(alert: str) -> Streak | None:
    found = _WORDED.search(alert)
    return found and Streak(found[1], found[2], int(found[3]), found[4])
