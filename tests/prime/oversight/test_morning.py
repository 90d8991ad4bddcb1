"""The morning message. What it says of real work is in tests/souls/roster/test_a_day.py."""

import asyncio
from contextlib import closing
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from bridges.inbox.store import InboxStore
from prime.home.setup import initialise
from prime.oversight.morning import MorningMessage, is_due
from prime.settings.load import load
from tests.support.wired import SetClock, service, wired
from zoolib.errors import UsageError

BERLIN = ZoneInfo("Europe/Berlin")


def at(text):
    return datetime.fromisoformat(f"2027-{text}").replace(tzinfo=BERLIN).timestamp()


@pytest.mark.parametrize(
    ("time", "day", "last", "now", "expected"),
    [
        ("08:00", "2027-03-01", "03-01 08:00", "03-02 07:59", False),
        ("08:00", "2027-03-01", "03-01 08:00", "03-02 08:00", True),
        ("08:00", "2027-03-01", "03-01 08:00", "03-05 21:00", True),  # The Zoo was down.
        ("09:00", "2027-03-01", "03-01 08:00", "03-01 09:00", False),  # The time was changed.
        ("08:00", "2027-03-02", "03-02 08:00", "03-01 23:00", False),  # The clock stepped back.
        ("08:00", "2027-12-01", "12-01 08:00", "03-01 08:00", True),  # The clock had been far ahead.
        ("02:30", "2027-03-27", "03-27 02:30", "03-28 03:30", True),  # Summer time skips it.
        ("00:00", "2027-03-01", "03-01 00:00", "03-02 00:00", True),
        ("08:00", "", "03-01 07:00", "03-01 08:00", False),
        ("07:05", "", "03-01 07:00", "03-01 07:05", True),
        ("06:00", "", "03-01 07:00", "03-01 07:05", False),
        ("never", "2027-03-01", "03-01 08:00", "03-05 21:00", False),
    ],
)
def test_when_it_is_due(time, day, last, now, expected):
    assert is_due(time, day, at(last), at(now), BERLIN) is expected


def test_one_comes_each_day_across_restarts_and_only_the_latest_is_unread(new_zoo):
    initialise(new_zoo.configure({"timezone": BERLIN.key}).home, print)

    async def start(moment):
        prime = wired(new_zoo.home, clock=SetClock(at(moment)))
        with closing(prime.db):
            await service(prime, MorningMessage).send_if_due()
            return InboxStore(prime.db).listed(everything=True)

    days = [asyncio.run(start(moment)) for moment in ("03-01 12:00", "03-02 08:01", "03-02 08:02", "03-04 15:00")]
    assert list(map(len, days)) == [0, 1, 1, 2] and [message["read"] for message in days[-1]] == [True, False]
    assert days[-1][-1]["text"] == "Since Tue 02 Mar 08:01: 0 runs, 0 failed, 0 tokens, $0.00. Nothing waits for you."


@pytest.mark.parametrize(
    ("written", "meant"), [("'7:30'", "7:30"), ("07:30:00", "07:30"), ("'7 AM'", "7 am"), ("false", "never")]
)
def test_its_time_may_be_written_in_several_ways(new_zoo, written, meant):
    assert load(new_zoo.home, f"morning.at = {written}").morning.at == meant


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("morning.at = '25:00'", "no time of day"),
        ("morning.deliver = 'telgram'", "Did you mean 'telegram'"),
        ("morning.deliver = 'telegram'", "morning.deliver: telegram is not set up"),
        ("souls.querant.deliver = 'nostr'", "souls.querant.deliver: nostr is not set up"),
    ],
)
def test_a_wrong_setting_is_named(new_zoo, text, why):
    with pytest.raises(UsageError, match=why):
        load(new_zoo.home, text)
