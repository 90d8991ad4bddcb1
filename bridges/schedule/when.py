"""Reads the `schedule` that a model gives to `cronjob`: Hermes' forms, and those of zoo.toml. No I/O and no clock."""

import re
from contextlib import suppress
from datetime import datetime, time, timedelta, tzinfo

from bridges.host.schedule import AT, Schedule, parse_time
from zoolib.durations import parse_duration
from zoolib.errors import UsageError
from zoolib.wall_time import spell_time

SHORTEST_INTERVAL = 60
LATEST = 3650 * 86400  # From now.
_SLACK = 60  # "09:00" may still be asked for at 09:00:30.
_TIME_OF_DAY = re.compile(r"(?:(today|tomorrow) )?(?:at )?(\d\d?:\d\d|\d\d?(?::\d\d)? ?[ap]m)")
_FORMS = 'for once "30m", "21:00", "tomorrow 09:00" or "2027-01-05T09:00"; to repeat, "every 2h" or "0 9 * * *"'


def job_schedule(written: str, repeat: int, now: float, zone: tzinfo) -> str:
    """Give the schedule that a job stores. One that repeats only once becomes a one-off."""
    text = " ".join(written.lower().split())
    try:
        at = _one_time(text, now, zone)
        times = Schedule() if at else Schedule.parse(text)
    except ValueError:
        raise UsageError(f"{written[:80]!r} is no time and no schedule; write {_FORMS}") from None
    if at and repeat > 1:
        raise UsageError(f'{written[:80]!r} comes only once; to repeat, write a schedule like "every 30m"')
    if at is None:
        if (first := times.next_after(now, zone)) is None:
            raise UsageError(f"{written[:80]!r} never comes; write {_FORMS}")
        if repeat != 1:
            if 0 < times.interval < SHORTEST_INTERVAL:
                raise UsageError(f"a job may repeat every {SHORTEST_INTERVAL} seconds at most")
            return text
        at = datetime.fromtimestamp(round(first), zone)
    schedule = AT + parse_time(at)
    if not now - _SLACK <= Schedule.of_job(schedule).moment(zone) <= now + LATEST:
        raise UsageError(f"{written[:80]!r} has passed, or is over ten years away; it is now {spell_time(now, zone)}")
    return schedule


def _one_time(text: str, now: float, zone: tzinfo) -> datetime | None:
    """Read a time. After a span it is a fixed instant, and otherwise a time on the operator's clock."""
    with suppress(UsageError):
        return datetime.fromtimestamp(round(now + parse_duration(text.removeprefix("in "))), zone)
    if found := _TIME_OF_DAY.fullmatch(text):
        minute, hour = map(int, Schedule.parse(f"daily {found[2]}").cron.split()[:2])
        today = datetime.combine(datetime.fromtimestamp(now, zone).date(), time(hour, minute))
        is_past = today.replace(tzinfo=zone).timestamp() < now - _SLACK
        return today + timedelta(days=found[1] == "tomorrow" or (is_past and not found[1]))
    if re.match(r"(at )?\d{4}-", text):
        return datetime.fromisoformat(parse_time(text.removeprefix(AT)))
    return None
