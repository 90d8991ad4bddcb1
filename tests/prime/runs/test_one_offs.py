"""A one-off job of zoo.toml runs exactly once. Prime starts anew at every step, and no soul runs."""

import asyncio
from contextlib import closing
from datetime import datetime

import pytest

from bus.log import SignalLog
from prime.home.setup import initialise
from prime.runs.scheduler import Scheduler
from prime.settings.load import load
from tests.support.wired import SetClock, service, wired

NINE = {"at": "2027-01-05 09:00", "prompt": "Call."}


@pytest.fixture
def start(new_zoo):
    """Gives a function that starts Prime at a time in UTC, and lists the jobs that it starts then."""
    initialise(new_zoo.configure({"timezone": "UTC"}).home, print)
    seen = set()

    async def live(when, jobs, zone, soul, meanwhile):
        text = f"timezone = '{zone}'\n" + "".join(
            f"[[souls.{soul}.jobs]]\nat = '{job['at']}'\nprompt = '{job['prompt']}'\n" for job in jobs
        )
        clock = SetClock(datetime.fromisoformat(f"{when}Z" if " " in when else f"2027-01-05 {when}Z").timestamp())
        prime = wired(new_zoo.home, load(new_zoo.home, text), clock)
        with closing(prime.db):
            (scheduler := service(prime, Scheduler)).commit()
            scheduler.tick()
            prime.db.run(meanwhile)
            await scheduler.prune(clock.wall - 30 * 86400)
            start.alerts = [alert["text"] for alert in prime.alerts.open()]
            found = SignalLog(prime.db).search(type="request").values()
            new = [signal.text for signal in found if signal.text and signal.id not in seen]
            seen.update(signal.id for signal in found)
            return new

    def start(when, *jobs, zone="UTC", soul="sage", meanwhile="DELETE FROM deliveries"):
        return asyncio.run(live(when, jobs, zone, soul, meanwhile))

    return start


def test_it_runs_once_across_restarts_a_step_back_and_pruning(start):
    times = ["08:00", "08:59:59", "09:00", "09:01", "02:00", "09:00", "2027-06-01 09:00", "2027-06-02 09:00"]
    assert [start(when, NINE) for when in times] == [[], [], ["Call."], [], [], [], [], []]


def test_it_runs_late_after_downtime_even_if_it_was_written_meanwhile(start):
    other = {"at": "2027-01-06 09:00", "prompt": "Write."}
    assert (start("08:00", NINE), start("2027-01-20 08:00", NINE, other)) == ([], ["Call.", "Write."])


def test_an_edit_neither_loses_it_nor_repeats_it(start):
    second, edited = NINE | {"prompt": "Write."}, NINE | {"prompt": "Call home."}
    assert start("08:00", NINE, second) == []
    assert start("09:30", edited, second) == ["Call home.", "Write."]
    assert start("09:31", NINE | {"at": "2027-01-05T09:00:00"}, second) == []
    assert start("09:32") == start("09:33", edited) == start("09:34", second, soul="scribe") == []
    assert start("10:00", NINE | {"at": "2027-01-05 10:00"}) == ["Call."]


def test_one_that_is_edited_while_it_waits_for_the_model_runs_with_its_new_words(start):
    assert start("09:00", NINE, meanwhile="UPDATE deliveries SET lack = 'model'") == ["Call."]
    assert [start(when, NINE | {"prompt": "Call home."}) for when in ("09:10", "09:20")] == [["Call home."], []]


def test_it_follows_the_clock_on_the_wall_and_no_new_zone_repeats_it(start):
    fixed = {"at": "2027-01-05 09:00Z", "prompt": "Join."}
    assert start("08:00", NINE, fixed) == []
    assert start("09:00", NINE, fixed, zone="America/New_York") == ["Join."]
    assert start("09:01", NINE, fixed, zone="Asia/Tokyo") == ["Call."]
    assert start("14:00", NINE | {"prompt": "Edited."}, fixed, zone="America/New_York") == []


@pytest.mark.parametrize(("day", "runs_at"), [("2027-03-28", "01:30"), ("2027-10-31", "00:30")])
def test_a_time_that_summer_time_skips_or_doubles_runs_once(start, day, runs_at):
    job, times = {"at": f"{day} 02:30", "prompt": "Go."}, ["00:29", "00:30", "01:29", "01:30", "02:30"]
    assert [time for time in times if start(f"{day} {time}", job, zone="Europe/Berlin")] == [runs_at]


def test_one_with_a_time_long_past_is_not_run_and_an_alert_says_so(start):
    assert start("08:00") == start("08:01", NINE | {"at": "2026-01-05 09:00"}) == []
    assert any("2026-01-05 09:00 is not run" in text for text in start.alerts)
