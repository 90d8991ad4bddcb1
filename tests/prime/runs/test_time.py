"""What turns and waits make of midnight: real souls, under a Prime whose wall clock the test sets."""

from datetime import UTC, datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from tests.support.model import TIME_NOTE, Say, use
from tests.support.wired import SetClock, under_clock
from tests.support.zoo import until
from zoolib.wall_time import spell_time

BERLIN = ZoneInfo("Europe/Berlin")
BEFORE_MIDNIGHT = datetime(2037, 1, 6, 23, 58, tzinfo=BERLIN).timestamp()
DAY = 86400


@pytest.fixture(scope="module")
def set_clock(zoo):
    others = {f"souls.{soul['name']}.enabled": False for soul in zoo.status()["souls"]}
    zoo.add_soul("clerk", toml="caps.files = {wiki = 'rw'}").configure(others | {"timezone": BERLIN.key})
    with under_clock(zoo, clock := SetClock(BEFORE_MIDNIGHT)):
        yield clock


@pytest.fixture
def clock(set_clock):
    """Stands two minutes before a midnight that no test has seen."""
    set_clock.wall += 2 * DAY - (set_clock.wall - BEFORE_MIDNIGHT) % DAY
    return set_clock


def times(request):
    return [time.split()[2] for each in request["messages"] for time in TIME_NOTE.findall(each["content"] or "")]


def assert_each_extends_the_last(requests):
    for earlier, later in pairwise(requests):
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]
        assert later["tools"] == earlier["tools"]


@pytest.mark.parametrize(
    ("zone", "spelled"),
    [(UTC, "Tuesday 2037-01-06 22:58 UTC"), (ZoneInfo("Asia/Kolkata"), "04:28 Asia/Kolkata (UTC+05:30)")],
)
def test_a_time_names_its_zone(zone, spelled):
    assert spell_time(BEFORE_MIDNIGHT, zone).endswith(spelled)


def test_each_turn_is_told_the_time_and_midnight_changes_no_earlier_word(zoo, model, clock):
    model.play(use("file_list", path="wiki"), "Late.")
    first = zoo.ask("clerk", "What time is it?")
    clock.wall += 300
    zoo.ask("clerk", "And now?", thread=first["thread"])
    assert list(map(times, model.requests)) == [["23:58"], ["23:58"], ["23:58", "00:03"]]
    assert spell_time(clock.wall, BERLIN) in model.requests[-1]["messages"][-1]["content"]
    assert_each_extends_the_last(model.requests)
    assert not zoo.call("replay", run=first["id"])["diverged"]


@pytest.mark.parametrize(("pause", "told"), [(300, ["23:58"]), (7200, ["23:58", "01:58"])])
def test_a_resumed_turn_keeps_its_time_and_after_a_long_break_is_told_the_new_one(zoo, model, clock, pause, told):
    model.play(use("file_list", path="wiki"), Say(then="stall"), use("file_list", path="wiki"), "Done.")
    sent = zoo.send("request", "clerk", text="Look.")
    until(lambda: len(model.requests) == 2)
    zoo.call("pause", soul="clerk")
    clock.wall += pause
    zoo.call("resume", soul="clerk")
    (response,) = until(lambda: zoo.signals(type="response", thread=sent["id"]))
    zoo.ask("clerk", "Again.", thread=sent["id"])
    answered, cut, resumed, *later = model.requests
    assert times(resumed) == told and (resumed == cut) == (len(told) == 1)
    assert_each_extends_the_last([answered, resumed, *later])
    assert not zoo.call("replay", run=response["data"]["run"])["diverged"]


def test_work_that_waits_for_the_budget_goes_on_at_midnight(zoo, model, clock):
    model.play(Say("Costly.", usage={"prompt_tokens": 99_990, "completion_tokens": 10}), "Counted.")
    zoo.ask("clerk")
    sent = zoo.send("request", "clerk", text="Count.")
    until(lambda: "waiting:clerk:budget" in zoo.alerts())
    clock.wall += 120
    assert until(lambda: zoo.signals(type="response", thread=sent["id"]))[0]["data"]["text"] == "Counted."
    assert [run["outcome"] for run in zoo.runs("clerk") if run["signal"] == sent["id"]] == ["failed", "ok"]
    assert times(model.requests[-1]) == ["00:00"] and len(model.requests) == 2
