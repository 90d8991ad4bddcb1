"""`zoo plan` counts the runs of a day, prices them by past runs, and says what it does not know."""

import time
from contextlib import closing
from datetime import UTC, datetime

import pytest

from bridges.model import chain
from bridges.model.endpoint import Listing
from prime.oversight.forecast import OTHER_WORK, forecast
from prime.settings.load import load
from tests.support.model import USAGE
from tests.support.zoo import until
from zoolib.database import Database

PROMPT = "Count the hives."
JOB = {"schedule": "every 6h", "prompt": PROMPT}
PRICES = {"model.input_price": 2, "model.output_price": 10}
COST = (USAGE["prompt_tokens"] * 2 + USAGE["completion_tokens"] * 10) / 1e6


def row(found, work=PROMPT, soul="sage"):
    return next(each for each in found["work"] if (each["soul"], each["work"]) == (soul, work))


@pytest.fixture(scope="module")
def zoo(zoo, model_server):
    """A Zoo that is down, after its job ran twice and scribe was asked once."""
    model_server.reset()
    zoo.configure(PRICES | {"souls.sage.jobs": [JOB]})
    for count in (1, 2):
        zoo.call("run_job", id=zoo.call("jobs")[0]["id"])
        until(lambda count=count: len(zoo.runs("sage")) == count)
    zoo.ask("scribe")
    zoo.call("pause", soul="courier")
    zoo.down()
    return zoo


def planned(zoo, changes, later=0):
    with zoo.configured(changes), closing(Database(zoo.roots.database, readonly=True)) as db:
        return forecast(load(zoo.home), db, time.time() + later)


@pytest.mark.parametrize(
    ("timing", "runs"),
    [
        ('schedule = "every 15m"', 96),
        ('schedule = "daily 09:00"', 1),
        ('schedule = "0 9-17 * * mon-fri"', 9),
        ('schedule = "weekly sun 09:00"', 0),
        ('at = "2027-01-06 07:00"', 1),
        ('at = "2027-01-06 09:00"', 0),
    ],
)
def test_a_new_home_has_its_runs_counted_and_their_tokens_assumed(new_zoo, timing, runs):
    model = 'model = { url = "http://127.0.0.1:9/v1", name = "m", input_price = 2, output_price = 10 }'
    settings = load(new_zoo.home, f'timezone = "UTC"\n{model}\n[[souls.sage.jobs]]\nprompt = "{PROMPT}"\n{timing}')
    found = forecast(settings, None, datetime(2027, 1, 5, 8, tzinfo=UTC).timestamp())
    assert (row(found)["runs"], row(found)["cost"]) == (runs, pytest.approx(runs * 0.112))
    assert not found["is_complete"] and any("assumes 40,000 tokens" in note for note in found["notes"])
    assert any("would pass budget.daily_cost" in note for note in found["notes"]) is (runs == 96)


def test_plan_needs_no_home_and_makes_none(new_zoo):
    assert "No model is set" in new_zoo.cli("plan").stdout and not new_zoo.home.root.exists()


def test_past_runs_give_the_cost_while_the_zoo_is_down(zoo):
    (found,) = zoo.lines("plan")
    job = row(found)
    assert (job["runs"], job["tokens"], job["past_runs"]) == (4, 4 * USAGE["total_tokens"], 2)
    assert job["cost"] == pytest.approx(4 * COST) and row(found, OTHER_WORK, "scribe")["cost"] == pytest.approx(COST)
    assert sum(each["cost"] for each in found["work"] if each["past_runs"]) == pytest.approx(5 * COST)
    assert "Left out, as paused: courier." in found["notes"] and "courier" not in {w["soul"] for w in found["work"]}
    assert " $0.0040 " in (shown := zoo.cli("plan").stdout) and " ~3,000 " in shown and "?" not in shown


def test_an_edited_schedule_keeps_its_past_and_meets_the_budget(zoo):
    found = planned(zoo, {"souls.sage.jobs": [JOB | {"schedule": "every 1m"}], "budget.daily_cost": 1})
    assert row(found)["cost"] == pytest.approx(1440 * COST)
    assert any(note.startswith(f"${found['cost']:.2f} would pass budget.daily_cost") for note in found["notes"])


def test_a_job_that_waits_is_left_out(zoo):
    with zoo.configured({"souls.sage.jobs": [JOB | {"needs": ["web"]}]}):
        (found,) = zoo.lines("plan")
    assert not any(each["job"] for each in found["work"])
    assert any(note.endswith("of sage, which waits for a grant of web.") for note in found["notes"])


def test_missed_slots_make_one_run(zoo):
    assert row(planned(zoo, {}, later=10 * 86400))["runs"] == 5


def test_another_models_prices_replace_what_was_paid(zoo):
    dearer = row(planned(zoo, {"model.input_price": 100, "model.output_price": 100}))
    assert dearer["cost"] == pytest.approx(dearer["tokens"] * 100 / 1e6)
    assert row(planned(zoo, dict.fromkeys(PRICES)))["cost"] == 0  # On the operator's own server.


def test_a_model_with_no_price_costs_what_it_billed_or_is_unknown(zoo, monkeypatch):
    monkeypatch.setattr(chain, "look_up", lambda model: Listing("https://models.example.org/v1"))
    assert row(planned(zoo, dict.fromkeys(PRICES)))["cost"] == pytest.approx(4 * COST)  # As the provider billed.
    with closing(Database(zoo.roots.database)) as db:
        db.run("UPDATE runs SET cost = 0")
    found = planned(zoo, dict.fromkeys(PRICES))
    assert row(found)["cost"] is None and any("scripted has no known price" in note for note in found["notes"])
