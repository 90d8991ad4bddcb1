"""Schedules as the operator writes them, and the slots that they name. No I/O and no clock."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo

from cronsim import CronSim, CronSimError

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DURATION = re.compile(r"(\d{1,6}) ?(s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?|w|weeks?)")
_CALENDAR = re.compile(r"(?:daily|weekly (mon|tue|wed|thu|fri|sat|sun)[a-z]*)(?: at)? (\d\d?):(\d\d)")
_FORMS = '"daily 06:00", "every 4h", "weekly mon 03:00", five-field cron, or "never"'
MOST_COUNTED = 10_000


def parse_duration(text: str) -> int:
    found = _DURATION.fullmatch(text.strip().lower())
    if not found or not int(found[1]):
        raise ValueError(f"{text!r} is no length of time; write it like 30s, 15m, 4h or 2d")
    return int(found[1]) * _UNITS[found[2][0]]


@dataclass(frozen=True)
class Schedule:
    interval: int = 0
    cron: str = ""

    @classmethod
    def parse(cls, written: str) -> "Schedule":
        text = " ".join(written.lower().split())
        if text == "never":
            return cls()
        if text.startswith("every "):
            return cls(interval=parse_duration(text.removeprefix("every ")))
        if found := _CALENDAR.fullmatch(text):
            text = f"{int(found[3])} {int(found[2])} * * {found[1] or '*'}"
        try:
            if len(text.split()) == 5 and next(CronSim(text, datetime(2000, 1, 1, tzinfo=UTC)), None):
                return cls(cron=text)
        except CronSimError:
            pass
        raise ValueError(f"{written!r} is no schedule; write {_FORMS}")

    def next_after(self, moment: float, zone: tzinfo) -> float | None:
        """An interval counts from the last slot, not from the last run, so it does not drift."""
        if not self.cron:
            return moment + self.interval if self.interval else None
        slots = (slot.timestamp() for slot in CronSim(self.cron, datetime.fromtimestamp(moment, zone)))
        return next((slot for slot in slots if slot > moment), None)

    def due(self, last: float, now: float, zone: tzinfo) -> tuple[float, int]:
        """The latest slot after `last` that is not after `now`, and how many such slots there are."""
        if self.interval:
            count = max(0, int((now - last) // self.interval))
            return last + count * self.interval, count
        count = 0
        while (slot := self.next_after(last, zone)) is not None and slot <= now:
            last, count = slot, count + 1
            if count == MOST_COUNTED:
                return now, count
        return last, count
