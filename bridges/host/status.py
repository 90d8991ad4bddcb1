"""The shape of `zoo status --json`."""

from typing import Literal, TypedDict

from bridges.host.messages import Alert, Outcome


class SoulSpending(TypedDict):
    tokens_today: int
    cost_today: float
    daily_tokens: int
    daily_cost: float


class SoulCondition(SoulSpending):
    """The part of a soul's status that other souls may see."""

    name: str
    role: str
    tier: int
    state: str
    restarts: int
    queued: int
    last_run: int | None
    last_outcome: Outcome | None
    last_error: str | None
    next_run: int | None


class SoulStatus(SoulCondition):
    holds: list[str]  # Its own: `failed`, `stopped` or `paused`. Each outlasts a pause of the whole Zoo.
    pid: int | None
    npub: str | None


class PrimeStatus(TypedDict):
    pid: int | None
    supervisor_pid: int | None
    npub: str | None


class RelayStatus(TypedDict):
    url: str
    connected: bool
    problem: str


class NostrStatus(TypedDict):
    unsent: int
    relays: list[RelayStatus]


class PeerStatus(TypedDict):
    name: str
    npub: str
    via: str
    waiting: int
    heard: float | None
    problem: str


class KapnetStatus(TypedDict):
    socket: str
    pid: int | None
    peers: dict[str, bool]  # Whether each one's braid agrees with ours.


class HelperStatus(TypedDict):
    name: str
    soul: str
    run: int


class HookStatus(TypedDict):
    hook: str
    sent: int
    dropped: int


class WaitingStatus(TypedDict):
    soul: str
    waiting_for: Literal["model", "budget"]
    signals: int
    since: int


class Report(TypedDict, total=False):
    """The keys that services add. Each service gives its own."""

    model: str | None
    tokens_today: int
    cost_today: float
    daily_tokens: int
    daily_cost: float
    approvals: int
    backups: dict[str, int | None]
    helpers: list[HelperStatus]
    hooks: list[HookStatus]
    inbox: int  # Unread messages.
    questions: int  # Of souls, which wait for an answer.
    kapnet: KapnetStatus
    nostr: NostrStatus
    peers: list[PeerStatus]
    waiting: list[WaitingStatus]


class Status(Report):
    running: bool
    healthy: bool
    paused: bool
    sandbox: str | None
    updated: int | None
    prime: PrimeStatus
    alerts: list[Alert]
    souls: list[SoulStatus]
