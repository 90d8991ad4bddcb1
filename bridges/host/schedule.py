"""Schedules as the operator writes them, and the slots that they name. No I/O and no clock."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from itertools import takewhile

from cronsim import CronSim, CronSimError

from zoolib.durations import parse_duration
from zoolib.errors import UsageError

_DAY = r"(?:on )?(?P<day>mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:days?)?"
_TIME = r"(?:at )?(?P<time>\d\d?:\d\d|\d\d?(?::\d\d)? ?[ap]m)"
_CALENDAR = re.compile(f"(?:daily|weekly {_DAY}) {_TIME}")
_FORMS = '"daily 06:00", "every 4h" (up to ten years), "weekly mon 03:00", five-field cron, or "never"'
_DATE_AND_TIME = re.compile(r"(\d{4}-\d\d-\d\d)[t ](?:at )?(\d\d?:\d\d.*|\d\d? ?[ap]m)")
MOST_COUNTED = 10_000
AT = "at "  # How the schedule of a job that runs once starts.


@dataclass(frozen=True)
class Schedule:
    interval: int = 0
    cron: str = ""
    at: datetime | None = None  # Its only slot. With no offset, that is a time on the operator's clock.

    @classmethod
    def of_job(cls, stored: str) -> "Schedule":
        """Read a job's schedule, which may also be `AT` and what `parse_time` gave."""
        return cls(at=datetime.fromisoformat(stored.removeprefix(AT))) if stored.startswith(AT) else cls.parse(stored)

    @classmethod
    def parse(cls, written: str) -> "Schedule":
        text = " ".join(written.lower().split())
        if text == "never":
            return cls()
        if found := _CALENDAR.fullmatch(text):
            text = f"{_minute_and_hour(found['time'])} * * {(found['day'] or '*')[:3]}"
        with suppress(CronSimError, UsageError):
            if text.startswith("every ") and (seconds := parse_duration(text.removeprefix("every "))) >= 1:
                return cls(interval=round(seconds))
            if len(text.split()) == 5 and next(CronSim(text, datetime(2000, 1, 1, tzinfo=UTC)), None):
                return cls(cron=text)
        raise ValueError(f"{written[:80]!r} is no schedule; write {_FORMS}")

    @property
    def names_hours(self) -> bool:
        """Whether it runs at certain hours of the day, and not all through it."""
        return bool(self.cron) and not self.cron.split()[1].startswith("*")

    def moment(self, zone: tzinfo) -> float:
        """Give the only slot. A time that comes twice is the first, and one that is skipped comes an hour later."""
        assert self.at
        return self.at.replace(tzinfo=self.at.tzinfo or zone).timestamp()

    def next_after(self, moment: float, zone: tzinfo) -> float | None:
        """Give the first slot after `moment`, if there is one.

        An interval counts from the last slot, not from the last run, so it does not drift.
        """
        if not self.cron:
            return moment + self.interval if self.interval else None
        return next(self._slots_after(moment, zone), None)

    def due(self, last: float, now: float, zone: tzinfo) -> tuple[float, int]:
        """Give the latest slot after `last` that is not after `now`, and how many such slots there are."""
        if self.interval:
            count = max(0, int((now - last) // self.interval))
            return last + count * self.interval, count
        count = 0
        for slot in takewhile(lambda slot: slot <= now, self._slots_after(last, zone)):
            last, count = slot, count + 1
            if count == MOST_COUNTED:
                return now, count
        return last, count

    def _slots_after(self, moment: float, zone: tzinfo) -> Iterator[float]:
        if not self.cron:
            return
        for slot in CronSim(self.cron, datetime.fromtimestamp(moment, zone)):
            if slot.timestamp() > moment:
                yield (moment := slot.timestamp())


def parse_time(written: object) -> str:
    """Check a date with a time of day, as a string or a TOML datetime, and give its one spelling."""
    text = " ".join(str(written).lower().split())
    with suppress(ValueError):
        if found := _DATE_AND_TIME.fullmatch(text):
            time = found[2].upper()
            if re.fullmatch(_TIME, found[2]):
                minute, hour = _minute_and_hour(found[2]).split()
                time = f"{hour:0>2}:{minute:0>2}"
            at = datetime.fromisoformat(f"{found[1]} {time}").replace(microsecond=0)
            if 1970 < at.year < 9999:
                return at.isoformat(" ", "seconds" if at.second else "minutes")
    raise ValueError(f'{str(written)[:80]!r} is no date with a time of day; write one like "2027-01-05 09:00"')


def _minute_and_hour(time: str) -> str:
    """Give cron's first two fields for a time of day, or nothing for an hour that a twelve-hour clock lacks."""
    hour, minute, *_ = map(int, [*re.findall(r"\d+", time), 0])
    if not time.endswith("m"):
        return f"{minute} {hour}"
    return f"{minute} {hour % 12 + (12 if time.endswith('pm') else 0)}" if 1 <= hour <= 12 else ""
