from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridges.host.schedule import Schedule

BERLIN = ZoneInfo("Europe/Berlin")


def slots(text, start, count):
    schedule, moment = Schedule.parse(text), datetime.fromisoformat(start).replace(tzinfo=BERLIN).timestamp()
    moments = [moment := schedule.next_after(moment, BERLIN) for _ in range(count)]
    return [f"{datetime.fromtimestamp(moment, BERLIN):%a %H:%M}" for moment in moments]


@pytest.mark.parametrize(
    ("text", "start", "expected"),
    [
        ("Daily  6:00", "2026-01-01", ["Thu 06:00", "Fri 06:00"]),
        ("weekly Monday 03:00", "2026-01-01", ["Mon 03:00", "Mon 03:00"]),
        ("daily 12:30am", "2026-01-01", ["Thu 00:30", "Fri 00:30"]),
        ("daily at 12 PM", "2026-01-01", ["Thu 12:00", "Fri 12:00"]),
        ("weekly on Thursdays at 6:15 pm", "2026-01-01", ["Thu 18:15", "Thu 18:15"]),
        ("every 1 h 30 min", "2026-01-01", ["Thu 01:30", "Thu 03:00"]),
        ("every 90 minutes", "2026-01-01", ["Thu 01:30", "Thu 03:00"]),
        ("every 1h30m", "2026-01-01", ["Thu 01:30", "Thu 03:00"]),
        ("30 8 * * 1-5", "2026-01-02", ["Fri 08:30", "Mon 08:30"]),
        ("daily 02:30", "2026-03-28", ["Sat 02:30", "Sun 03:00", "Mon 02:30"]),  # That hour is skipped.
        ("daily 02:30", "2026-10-24", ["Sat 02:30", "Sun 02:30", "Mon 02:30"]),  # That hour comes twice.
    ],
)
def test_slots_fall_in_the_operators_time(text, start, expected):
    assert slots(text, start, len(expected)) == expected


@pytest.mark.parametrize(
    "text",
    [
        *("", "daily", "daily 25:00", "daily 13pm", "weekly 03:00", "weekly monthly 03:00"),
        *("every 0h", "every 0.1s", "every 4", "every 1 5h", "0 0 30 2 *", "* * * * * *"),
    ],
)
def test_a_wrong_schedule_says_how_to_write_one(text):
    with pytest.raises(ValueError, match="write"):
        Schedule.parse(text)


def test_never_has_no_slots():
    assert Schedule.parse("never").due(0, 10**9, UTC) == (0, 0)


@given(st.sampled_from(["every 7h", "daily 02:30", "0 * * * *"]), st.lists(st.integers(-(10**5), 10**5), max_size=12))
def test_however_the_clock_jumps_each_slot_is_counted_once(text, jumps):
    schedule, start = Schedule.parse(text), datetime(2026, 10, 23, tzinfo=UTC).timestamp()
    last = now = latest = start
    counted = 0
    for jump in jumps:
        now += jump
        latest = max(latest, now)
        last, count = schedule.due(last, now, BERLIN)
        counted += count
    assert (last, counted) == schedule.due(start, latest, BERLIN)
