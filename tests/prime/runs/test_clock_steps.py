"""What a wall clock that steps does to deadlines and to pruning. The chaos run steps that of a whole Zoo."""

from contextlib import closing
from types import SimpleNamespace

import pytest

from bridges.authority.audit import Audit
from bridges.authority.grants import Grants
from bridges.authority.limits import Limits, Rate
from bridges.gateway.store import ChatStore
from bridges.host.alerts import Alerts
from bridges.host.events import Events
from prime.history.retention import ROUNDS_OF_DOUBT, PruningClock
from zoolib.database import Database
from zoolib.errors import Denied

HOUR, DAY = 3600, 86400


@pytest.fixture
def db(tmp_path):
    with closing(Database(tmp_path / "zoo.db")) as db:
        yield db


@pytest.fixture
def clock():
    clock = SimpleNamespace(time=1000 * DAY, now=lambda: clock.time)
    return clock


def started(db, clock):
    grants = Grants(db, clock, Audit(db, clock))
    grants.configure({"scribe": {"files": {"wiki": "rw"}}, "sage": {}})
    return grants


@pytest.mark.parametrize("restarts", [0, 2])
def test_a_step_back_lengthens_no_approval_for_a_while(db, clock, restarts):
    grants = started(db, clock)
    grants.preapprove(grants.live("scribe")[0], "file_write", clock.time + HOUR)
    clock.time -= 3 * DAY
    for _ in range(restarts):
        grants = started(db, clock)
    assert [grant.until for grant in grants.live("scribe")] == [None, clock.time + HOUR]
    clock.time += HOUR
    assert len(grants.live("scribe")) == 1


def test_a_step_back_neither_lifts_a_rate_nor_lengthens_its_wait(db, clock):
    grants = started(db, clock)
    grants.use(grant := grants.give("sage", "files", {"wiki": "ro"}, Limits(rate=Rate(1, HOUR))))
    clock.time -= 3 * DAY
    assert grants.live("sage") == [grant]
    with pytest.raises(Denied, match="in 3600 s"):
        grants.check_rate(grant)


def test_an_alert_lapses_in_its_time_though_the_clock_steps_back(db, clock):
    alerts = Alerts(db, clock, Events())
    alerts.hold("brief", "For an hour.", fault=True, seconds=HOUR)
    alerts.hold("lasting", "Until it is cleared.")
    seen = []
    for step in (-3 * DAY, HOUR - 1, 2):
        clock.time += step
        alerts.lapse()
        seen.append(len(alerts.open()))
    assert seen == [2, 2, 1]


def test_a_step_back_holds_up_no_chat_whose_message_waits_for_another_try(db, clock):
    store = ChatStore(db, clock)
    store.enqueue({"platform": "qq", "chat": "a"}, "Hello.", None)
    for wait in (1, 2, 4):
        store.settle(store.next_message("qq"), is_sent=False)
        assert store.next_message("qq")["due"] == clock.time + wait
    clock.time -= 3 * DAY
    assert store.next_message("qq")["due"] <= clock.time


def test_a_leap_forward_is_believed_only_once_it_has_lasted(db):
    pruning_clock = PruningClock(db, now=0)
    assert [pruning_clock.believes(now) for now in (HOUR, 400 * DAY, 3 * HOUR)] == [True, False, True]
    verdicts = [
        PruningClock(db, now).believes(now) for now in range(40 * DAY, 42 * DAY, HOUR)
    ]  # Restarts change nothing.
    assert verdicts == [False] * ROUNDS_OF_DOUBT + [True] * (48 - ROUNDS_OF_DOUBT)
