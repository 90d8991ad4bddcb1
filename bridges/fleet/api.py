"""The results of the `fleet` capability. Prime, the built-in duties and `zoo digest` all use these types."""

from typing import Literal, NotRequired, TypedDict

from bridges.host.authority import AuditVerdict, Borrowable, Scopes
from bridges.host.messages import Alert, Json
from bridges.host.status import SoulCondition

Count = Literal["runs", "failed", "missed", "denied", "tokens"]
Route = TypedDict("Route", {"from": str, "to": str})


class SoulOverview(SoulCondition):
    about: str
    aliases: list[str]


class DirectoryEntry(TypedDict):
    """Describes a soul in the words of the settings and of Prime alone."""

    name: str
    role: str
    about: str
    aliases: list[str]
    state: str
    queued: int
    has_fault: bool  # Whether an open alert about it makes the Zoo unhealthy.


class FleetStatus(TypedDict):
    healthy: bool
    sandbox: str | None
    alerts: list[Alert]
    tokens_today: int
    daily_tokens: int
    daily_cost: float
    souls: list[SoulOverview]


class MemoryFacts(TypedDict):
    total: int
    free: int
    ceiling: NotRequired[int | None]  # Only where the total grows with use, as in a qube. None if it is unknown.


class FolderFacts(TypedDict):
    """Describes one of the Zoo's folders. One that is not present has none of the other keys."""

    path: str
    present: bool
    writable: NotRequired[bool]
    own_mount: NotRequired[bool]
    total: NotRequired[int]
    free: NotRequired[int]


class HostFacts(TypedDict):
    memory: MemoryFacts
    load: float  # For each core.
    folders: dict[str, FolderFacts]


class Totals(TypedDict):
    runs: int
    failed: int
    missed: int
    tokens: int
    cost: float
    denied: int


class SoulActivity(Totals):
    soul: str


class Failure(TypedDict):
    """Counts the runs of one soul that failed with the same error."""

    soul: str
    error: str
    count: int
    run: int  # The latest.


class PastAlert(TypedDict):
    cause: str
    soul: str | None
    text: str
    since: float
    count: int
    open: bool


class Activity(TypedDict):
    since: float
    until: float
    totals: Totals
    souls: list[SoulActivity]
    failures: list[Failure]
    alerts: list[PastAlert]
    dead_letters: int
    approvals: int


class Routine(TypedDict):
    """Sums up the runs of a duty's schedule or of a job that repeats, with all that followed from them."""

    soul: str
    job: str  # Its id, and never its words. Empty for a duty.
    schedule: str
    is_yours: bool  # It is in the settings, and no soul has set it.
    runs: int
    silent: int  # Those that had nothing to report.
    failing: int  # How many of the latest have failed.
    too_slow_for: float  # The soul's `timeout_seconds`, if the latest failed by passing that. Else 0.
    task: str  # The latest.
    tokens: int
    cost: float


class Traffic(Route):
    signal: str
    count: int


class Unanswered(Route):
    id: str
    since: float


class DeadLetter(Route):
    letter: int
    id: str
    signal: str
    reason: str
    at: float


class Mail(TypedDict):
    unanswered: list[Unanswered]
    dead: list[DeadLetter]


class ThreadSignal(Route):
    id: str
    signal: str
    data: Json
    served: bool  # Whether it is the request that this run works for.


class Holder(TypedDict):
    soul: str
    role: str  # That of a preset is the preset's name.
    caps: Scopes
    approve: list[str]
    reach: list[Borrowable]


class OpenFile(TypedDict):
    path: str
    mode: str
    fix: str


class FoundSecret(TypedDict):
    path: str
    sort: str


class SecretSearch(TypedDict):
    found: list[FoundSecret]
    looked_at: int  # Files that were read to their end, or to a secret.
    missed: int  # All other files, and the folders that could not be listed.
    some_missed: list[str]  # Each with its cause.


class UsedGrant(TypedDict):
    soul: str
    cap: str


class Denial(UsedGrant):
    """Counts the denied calls of one capability by one soul, and describes the latest."""

    count: int
    at: float
    detail: str
    run: int | None


class GrantUse(TypedDict):
    since: float
    used: list[UsedGrant]
    denials: list[Denial]
    missing_tools: NotRequired[dict[str, int]]  # By soul, its model's calls of tools that it was not offered.


class SandboxFacts(TypedDict):
    enforced: bool
    landlock: int
    root: bool


class Security(TypedDict):
    open_files: list[OpenFile]
    secrets: SecretSearch
    use: GrantUse
    audit: AuditVerdict
    sandbox: SandboxFacts


def total_of(souls: list[SoulActivity]) -> Totals:
    return {
        "runs": sum(soul["runs"] for soul in souls),
        "failed": sum(soul["failed"] for soul in souls),
        "missed": sum(soul["missed"] for soul in souls),
        "tokens": sum(soul["tokens"] for soul in souls),
        "cost": sum(soul["cost"] for soul in souls),
        "denied": sum(soul["denied"] for soul in souls),
    }
