"""The times that an operator or a model writes."""

import tomllib
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from pydantic import ValidationError

from bridges.schedule.when import job_schedule
from prime.settings.schema import Job
from zoolib.errors import UsageError

BERLIN = ZoneInfo("Europe/Berlin")
NOW = datetime(2027, 3, 27, 20, 30, 10, tzinfo=BERLIN).timestamp()  # The clocks go forward this night.


@pytest.mark.parametrize(
    ("written", "spelled"),
    [
        ('"2027-01-05 09:00"', "2027-01-05 09:00"),
        ('" 2027-01-05  9:00"', "2027-01-05 09:00"),
        ('"2027-01-05 at 9pm"', "2027-01-05 21:00"),
        ('"2027-01-05T09:00:00"', "2027-01-05 09:00"),
        ("2027-01-05 09:00:00", "2027-01-05 09:00"),
        ("2027-01-05T09:00:30.5Z", "2027-01-05 09:00:30+00:00"),
        ('"2027-01-05T09:00-05:00"', "2027-01-05 09:00-05:00"),
    ],
)
def test_each_spelling_of_a_time_names_one_job(written, spelled):
    assert Job.model_validate(tomllib.loads(f'at = {written}\nprompt = "Go."')).at == spelled


@pytest.mark.parametrize(
    "written",
    ["2027-01-05", "09:00:00", '"2027-02-30 09:00"', '"2027-01-05 13pm"', '"05.01.2027 09:00"', '"0001-01-01 0:00"'],
)
def test_a_wrong_time_is_refused_with_an_example(written):
    with pytest.raises(ValidationError, match="write one like"):
        Job.model_validate(tomllib.loads(f'at = {written}\nprompt = "Go."'))


@pytest.mark.parametrize("when", [{}, {"at": "2027-01-05 09:00", "schedule": "daily 09:00"}])
def test_a_job_has_a_time_or_a_schedule(when):
    with pytest.raises(ValidationError, match="either"):
        Job.model_validate(when | {"prompt": "Go."})


@pytest.mark.parametrize(
    ("written", "repeat", "stored"),
    [
        ("30m", 0, "at 2027-03-27 21:00:10+01:00"),
        ("in 12 hours", 1, "at 2027-03-28 09:30:10+02:00"),
        ("21:00", 0, "at 2027-03-27 21:00"),
        ("20:30", 0, "at 2027-03-27 20:30"),
        ("at 9 AM", 0, "at 2027-03-28 09:00"),
        ("tomorrow 21:00", 0, "at 2027-03-28 21:00"),
        ("2027-06-01T09:00:00", 0, "at 2027-06-01 09:00"),
        ("2027-06-01T09:00:00Z", 0, "at 2027-06-01 09:00+00:00"),
        ("0 9 * * *", 1, "at 2027-03-28 09:00+02:00"),
        ("0 9 * * *", 0, "0 9 * * *"),
        ("Every  2h", 3, "every 2h"),
    ],
)
def test_a_models_schedule(written, repeat, stored):
    assert job_schedule(written, repeat, NOW, BERLIN) == stored


@pytest.mark.parametrize(
    ("written", "repeat", "said"),
    [
        ("2027-03-27T09:00", 0, "it is now Saturday 2027-03-27 20:30 Europe/Berlin"),
        ("today 09:00", 0, "has passed"),
        ("2207-03-27T09:00", 0, "ten years"),
        ("25:00", 0, "is no time"),
        ("soon", 0, "is no time"),
        ("never", 0, "never comes"),
        ("every 5s", 0, "every 60 seconds at most"),
        ("30m", 3, "only once"),
    ],
)
def test_a_models_wrong_schedule_says_what_to_write(written, repeat, said):
    with pytest.raises(UsageError, match=said):
        job_schedule(written, repeat, NOW, BERLIN)
