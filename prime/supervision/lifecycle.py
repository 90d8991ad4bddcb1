"""The life of one soul's process, as a table. Events go in and effects come out; nothing here does I/O."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto

NEVER = float("inf")


class Phase(Enum):
    DOWN = auto()
    STARTING = auto()
    READY = auto()
    RETIRING = auto()  # Being ended on purpose.
    HUNG = auto()  # Being ended for its silence.
    BACKOFF = auto()
    FAILED = auto()


class Event(Enum):
    WANTED = auto()
    UNWANTED = auto()
    SPAWNED = auto()
    BEAT = auto()
    OVERDUE = auto()  # `Life.due` has passed.
    DIED = auto()
    RESET = auto()  # The operator wants a fresh start.


class Effect(Enum):
    SPAWN = auto()
    KILL = auto()
    ALARM = auto()
    PARK = auto()


@dataclass(frozen=True)
class Policy:
    heartbeat: float
    max_restarts: int
    window: float
    start_seconds: float = 60
    longest_backoff: float = 30


@dataclass(frozen=True)
class Life:
    phase: Phase = Phase.DOWN
    due: float = NEVER
    crashes: tuple[float, ...] = ()


Step = tuple[Life, list[Effect]]
Rule = Callable[[Life, float, Policy], Step]


def _go(phase: Phase, *effects: Effect) -> Rule:
    return lambda life, now, policy: (replace(life, phase=phase, due=NEVER), list(effects))


def _afresh(phase: Phase, *effects: Effect) -> Rule:
    return lambda life, now, policy: (Life(phase), list(effects))


def _spawned(life: Life, now: float, policy: Policy) -> Step:
    return replace(life, due=now + policy.start_seconds), []


def _beat(life: Life, now: float, policy: Policy) -> Step:
    return replace(life, phase=Phase.READY, due=now + 2.5 * policy.heartbeat), []  # Two missed, and some slack.


def _crashed(life: Life, now: float, policy: Policy) -> Step:
    crashes = (*(at for at in life.crashes if at > now - policy.window), now)
    if len(crashes) > policy.max_restarts:
        return Life(Phase.FAILED, NEVER, crashes), [Effect.PARK]
    wait = min(policy.longest_backoff, 0.1 * (2 ** min(len(crashes) - 1, 16) - 1))
    return Life(Phase.BACKOFF, now + wait, crashes), []


# A pair that is not listed changes nothing.
TABLE: dict[tuple[Phase, Event], Rule] = {
    (Phase.DOWN, Event.WANTED): _go(Phase.STARTING, Effect.SPAWN),
    (Phase.DOWN, Event.RESET): _afresh(Phase.DOWN),
    (Phase.STARTING, Event.SPAWNED): _spawned,
    (Phase.STARTING, Event.BEAT): _beat,
    (Phase.STARTING, Event.UNWANTED): _go(Phase.RETIRING, Effect.KILL),
    (Phase.STARTING, Event.OVERDUE): _go(Phase.HUNG, Effect.ALARM, Effect.KILL),
    (Phase.STARTING, Event.DIED): _crashed,
    (Phase.STARTING, Event.RESET): _afresh(Phase.RETIRING, Effect.KILL),
    (Phase.READY, Event.BEAT): _beat,
    (Phase.READY, Event.UNWANTED): _go(Phase.RETIRING, Effect.KILL),
    (Phase.READY, Event.OVERDUE): _go(Phase.HUNG, Effect.ALARM, Effect.KILL),
    (Phase.READY, Event.DIED): _crashed,
    (Phase.READY, Event.RESET): _afresh(Phase.RETIRING, Effect.KILL),
    (Phase.RETIRING, Event.DIED): _go(Phase.DOWN),
    (Phase.RETIRING, Event.RESET): _afresh(Phase.RETIRING),
    (Phase.HUNG, Event.DIED): _crashed,
    (Phase.HUNG, Event.RESET): _afresh(Phase.RETIRING),
    (Phase.BACKOFF, Event.OVERDUE): _go(Phase.DOWN),
    (Phase.BACKOFF, Event.RESET): _afresh(Phase.DOWN),
    (Phase.FAILED, Event.RESET): _afresh(Phase.DOWN),
}


def step(life: Life, event: Event, now: float, policy: Policy) -> Step:
    rule = TABLE.get((life.phase, event))
    return rule(life, now, policy) if rule else (life, [])
