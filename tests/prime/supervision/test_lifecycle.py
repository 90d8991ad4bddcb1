import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prime.supervision.lifecycle import NEVER, Effect, Event, Life, Phase, Policy, step
from prime.supervision.watchdog import LONGEST_BACKOFF, STALE_SECONDS, Watchdog

POLICY = Policy(heartbeat=10, max_restarts=3, window=300)
HAS_PROCESS = {Phase.STARTING, Phase.READY, Phase.RETIRING, Phase.HUNG}


@pytest.mark.parametrize("phase", Phase)
def test_every_pair_keeps_phase_and_process_in_step(phase):
    for event in Event:
        life, effects = step(Life(phase), event, 0, POLICY)
        had, has = phase in HAS_PROCESS, life.phase in HAS_PROCESS
        assert (Effect.SPAWN in effects) == (has and not had)
        assert (had and not has) == (had and event is Event.DIED)
        assert (Effect.KILL in effects) == (
            phase in (Phase.STARTING, Phase.READY) and life.phase in (Phase.RETIRING, Phase.HUNG)
        )
        assert phase is not Phase.FAILED or (life.phase is Phase.FAILED) == (event is not Event.RESET)


def crash(life, now):
    return step(Life(Phase.READY, NEVER, life.crashes), Event.DIED, now, POLICY)


def test_backoff_grows_until_the_budget_is_spent():
    life, waits = Life(), []
    for _ in range(3):
        life, _ = crash(life, 0)
        waits.append(life.due)
    assert 0 == waits[0] < waits[1] < waits[2]
    assert crash(life, 299) == (Life(Phase.FAILED, NEVER, (0, 0, 0, 299)), [Effect.PARK])
    assert crash(life, 301)[0] == Life(Phase.BACKOFF, 301, (301,))


@given(st.lists(st.sampled_from([event for event in Event if event is not Event.RESET]), max_size=200))
def test_a_soul_parks_at_most_once_without_the_operator(events):
    life, parked = Life(), 0
    for now, event in enumerate(events):
        life, effects = step(life, event, now, POLICY)
        parked += Effect.PARK in effects
    assert parked == (life.phase is Phase.FAILED)


def test_prime_is_restarted_for_ever_with_a_bounded_backoff():
    watchdog = Watchdog()
    starts = [tick / 4 for tick in range(4000) if watchdog.step(False, 0, tick / 4) == "start"]
    gaps = [later - earlier for earlier, later in itertools.pairwise(starts)]
    assert starts[0] == 0
    assert gaps == sorted(gaps)
    assert gaps[-1] == pytest.approx(LONGEST_BACKOFF, abs=0.5)


def test_prime_is_killed_only_once_its_pulse_has_stopped():
    watchdog = Watchdog()
    verdicts = [watchdog.step(True, min(now, 100), now) for now in range(200)]
    assert verdicts.index("kill") == 100 + STALE_SECONDS + 1
