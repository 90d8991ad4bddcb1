"""A job waits for what it lacks, and brings its script. Prime starts anew at every step, and no soul runs."""

import asyncio
from contextlib import closing
from datetime import datetime
from types import SimpleNamespace

import pytest

from bus.log import SignalLog
from bus.signal import OPERATOR, PRIME
from prime.home.setup import initialise
from prime.runs.jobs import job_served_by
from prime.runs.scheduler import Scheduler
from prime.settings.load import load
from souls.jobs import run_with_means
from tests.support.wired import SetClock, service, wired

DAILY, ONCE = "schedule = 'daily 09:00'", "at = '2027-01-05 09:00'"
LACKING = "needs = ['telegram']"
PAIRED = f"{LACKING}\n[gateway.telegram]\noperator = '7'"


@pytest.fixture
def start(new_zoo):
    """Gives a function that starts Prime at a time in January, and counts the job's runs so far."""
    initialise(new_zoo.home, print)

    async def live(when, *lines):
        text = "\n".join(["timezone = 'UTC'\n[[souls.sage.jobs]]\nprompt = 'Call.'", *lines])
        clock = SetClock(datetime.fromisoformat(f"2027-01-{when}Z").timestamp())
        prime = wired(new_zoo.home, load(new_zoo.home, text), clock)
        with closing(prime.db):
            (scheduler := service(prime, Scheduler)).commit()
            scheduler.tick()
            prime.db.run("DELETE FROM deliveries")
            return sum(signal.text == "Call." for signal in SignalLog(prime.db).search(type="request").values())

    return lambda *arguments: asyncio.run(live(*arguments))


@pytest.mark.parametrize("held", [LACKING, "enabled = false"])
def test_a_job_that_repeats_starts_at_its_next_time_and_makes_up_for_none(start, held):
    steps = [("05 08:00", held), ("05 09:01", held), ("05 15:00", PAIRED), ("06 09:00", PAIRED)]
    assert [start(when, DAILY, more) for when, more in steps] == [0, 0, 0, 1]


@pytest.mark.parametrize("held", [LACKING, "enabled = false"])
def test_a_one_off_job_runs_late_and_once(start, held):
    steps = [("05 08:00", held), ("05 09:01", held), ("08 15:00", PAIRED), ("09 09:00", PAIRED)]
    assert [start(when, ONCE, more) for when, more in steps] == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("change", "helper", "is_served"),
    [
        ({}, None, True),
        ({}, "helper:1", False),
        ({"principal": OPERATOR}, None, False),
        ({"principal": "scribe"}, None, False),
        ({"origin": "sage"}, None, False),
        ({"to": "scribe"}, None, False),
    ],
)
def test_only_the_run_of_the_operators_job_has_its_script(change, helper, is_served):
    request = SimpleNamespace(**{"principal": PRIME, "origin": "", "to": "sage", "data": {"script": "a.sh"}} | change)
    run = SimpleNamespace(serves="id", soul="sage", helper=helper)
    assert bool(job_served_by({"id": request}, run)) == is_served


@pytest.mark.parametrize(
    ("output", "wakes"),
    [("", False), ('Seen.\n{"wakeAgent": false}\n', False), ('{"wakeAgent": true}', True), ("false", True)],
)
def test_a_script_decides_whether_the_model_is_called(output, wakes):
    work = SimpleNamespace(call=lambda method: {"status": 0, "output": output}, converse=lambda signal, more: "Woken.")
    assert run_with_means(work, {"data": {"script": "a.sh"}}) == ("Woken." if wakes else "")
