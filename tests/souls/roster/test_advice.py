"""Sage's rules. test_a_day.py follows its advice in a running Zoo."""

import shlex
from datetime import UTC, datetime

import pytest

from prime.settings.load import load
from souls.roster.querant.failing import Streak, worded
from souls.roster.sage import advice

NOW = datetime(2027, 1, 5, tzinfo=UTC)
SOUL = {"name": "scribe", "daily_tokens": 100_000, "daily_cost": 5.0}
STATUS = {"souls": [SOUL], "alerts": [], "daily_tokens": 500_000, "daily_cost": 5.0}
ROUTINE = {"soul": "scribe", "job": "", "schedule": "every 1h", "is_yours": True, "task": "a" * 64, "runs": 100}
ROUTINE |= {"silent": 0, "failing": 0, "too_slow_for": 0, "tokens": 1000, "cost": 0.0}
JOB = {"job": "3f2a"}


def commands(days=(), **routine):
    spending = [{"souls": [{"soul": "scribe", "tokens": tokens}]} for tokens in days]
    return [each.command for each in advice.find([ROUTINE | routine], STATUS, spending, NOW)]


@pytest.mark.parametrize(
    ("routine", "command"),
    [
        ({}, None),
        ({"failing": 2}, None),
        ({"runs": 2, "cost": 9.0}, None),
        ({"schedule": "daily 07:00", "tokens": 7_000_000}, None),
        (JOB | {"silent": 100, "tokens": 0}, None),  # A script costs nothing.
        (JOB | {"silent": 100, "schedule": "every 6h"}, None),
        (JOB | {"silent": 90}, "zoo jobs reschedule 3f2a 'every 6h'"),
        (JOB | {"schedule": "daily 07:00", "cost": 200.0}, "zoo jobs reschedule 3f2a 'every 7d'"),
        (JOB | {"failing": 3}, "zoo jobs reschedule 3f2a never"),
        (JOB | {"cost": 100.0, "is_yours": False}, "zoo jobs remove 3f2a"),
    ],
)
def test_advice_on_a_routine(routine, command):
    assert commands(**routine) == ([command] if command else [])


@pytest.mark.parametrize(
    ("facts", "key", "value"),
    [
        ({"schedule": "*/5 * * * *", "tokens": 300_000}, "schedule", "every 2h"),
        ({"failing": 3, "too_slow_for": 600.0}, "timeout_seconds", 1200),
        ({"days": [80_000, 10, 90_000, 100_000]}, "daily_tokens", 200_000),
    ],
)
def test_a_setting_that_is_advised_is_taken(new_zoo, facts, key, value):
    (command,) = commands(**facts)
    new_zoo.cli(*shlex.split(command)[1:])
    assert getattr(load(new_zoo.home).souls["scribe"], key) == value


def test_each_dead_source_is_named_but_none_that_a_server_words():
    streaks = [Streak(f"https://a.example/{runs}", "feeds", runs, "2027-01-01") for runs in (1, 2, 3, 4)]
    error = worded("HTTP 500", [Streak("https://b.example", "feeds", 9, "2027-01-01")])
    alert = {"soul": "querant", "cause": "duty:querant:sources", "text": worded(error, streaks)}
    found = advice.find([], STATUS | {"alerts": [alert]}, [], NOW)
    assert [each.command.split()[-1] for each in found] == ["https://a.example/4", "https://a.example/3"]


def test_a_job_that_is_stopped_keeps_its_words_and_comments(new_zoo):
    new_zoo.cli("init")
    with new_zoo.home.settings_file.open("a") as file:
        file.write('\n[[souls.scribe.jobs]]\nschedule = "every 1h"  # Mine.\nprompt = "Look."\n')
    (job,) = new_zoo.lines("jobs")
    assert "is no schedule" in new_zoo.cli("jobs", "reschedule", job["id"], "often", status=2).stderr
    new_zoo.cli(*shlex.split(commands(job=job["id"], failing=3)[0])[1:])
    assert 'schedule = "never"  # Mine.\nprompt = "Look."' in new_zoo.home.settings_file.read_text()
