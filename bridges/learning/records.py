"""Declares the records of the shared files. The published JSON Schemas are generated from these models."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from bridges.host.messages import Json
from zoolib.validation import first_fault
from zoolib.wall_time import utc_stamp

Name = Annotated[str, Field(min_length=1, max_length=200)]
Count = Annotated[int, Field(ge=0)]
Moment = Annotated[
    str, Field(pattern=r"^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[+-][0-9]{2}:[0-9]{2})$")
]
# Other fleets mark with `L-` a signature that they made without the operator's words.
Signature = Annotated[str, Field(pattern=r"^([0-9a-f]{12}|L-[0-9a-f]{10})$")]


class Record(BaseModel):
    """The base of every record. Unknown fields are allowed, because other fleets write the same files."""

    model_config = ConfigDict(strict=True, extra="allow", defer_build=True)

    schemaVersion: int = Field(1, ge=1, le=1)


class Entry(Record):
    ts: Moment
    agent: Name


class Pattern(Entry):
    """A lesson. A record whose `supersedes` names an earlier one takes its place, or retracts it."""

    id: Name
    uuid: Name | None = None
    harness: Name | None = None
    clan: Name | None = None
    source_ts: str | None = None
    category: Name | None = None
    title: Annotated[str, Field(min_length=1)]
    problem: str = ""
    solution: str = ""
    tags: list[str] = []
    status: Literal["active", "superseded", "retracted", "deprecated"] = "active"
    supersedes: Name | None = None
    signature: Signature | None = None
    source: str | None = None


class Correction(Entry):
    """The operator's own words, as they were received."""

    id: Name | None = None
    session_id: str
    user_message: Annotated[str, Field(min_length=1)]
    matched_signals: list[str]
    signature: Signature | None = None


class Strike(Entry):
    """One occurrence of a signature."""

    signature: Signature
    title: str


class MissedLearning(Entry):
    """A correction that an earlier lesson should have prevented."""

    signature: Signature
    pattern: Name
    session_id: str
    strikes: Annotated[int, Field(ge=1)]


class Metrics(Entry):
    """One turn, or with no `outcome` the closing of an inactive conversation."""

    session_id: str
    run: Count | None = None
    outcome: Literal["ok", "failed", "cancelled"] | None = None
    conversation: Literal["open", "resolved", "handed-off", "abandoned"]
    model_calls: Count = 0
    tool_calls: Count = 0
    tool_errors: Count = 0
    tokens: Count = 0
    lessons: Count = 0
    duration_ms: Count = 0


class Injection(Entry):
    """The lessons that one turn added to a conversation."""

    session_id: str
    run: Count | None = None
    patterns: Annotated[list[Name], Field(min_length=1)]


class Discovery(Entry):
    """What a soul proposed and the operator approved."""

    id: Name
    kind: Literal["lesson", "memory"] = "lesson"
    text: Annotated[str, Field(min_length=1)]


class Violation(Entry):
    """A rule that a soul broke."""

    session_id: str
    run: Count | None = None
    rule: Literal["orphan-mention", "false-citation", "drift"]
    detail: Annotated[str, Field(min_length=1)]


class Manifest(Record):
    """A repository's `.clan/manifest.yaml`."""

    name: Name | None = None
    description: str = ""
    context: dict[str, list[str]] = {}


# The bank's files, less their `.jsonl`.
LEDGERS: dict[str, type[Record]] = {
    "patterns": Pattern,
    "corrections-raw": Correction,
    "strikes": Strike,
    "missed-learnings": MissedLearning,
    "acp-metrics": Metrics,
    "bank-injection": Injection,
    "discoveries": Discovery,
}
MODELS: dict[str, type[Record]] = LEDGERS | {"violations": Violation, "manifest": Manifest}


def fault_in(kind: str, untrusted: object) -> str | None:
    """Say why this is no valid record of its kind, or return None if it is one."""
    try:
        MODELS[kind].model_validate(untrusted)
    except ValidationError as error:
        return first_fault(error)
    return None


def entry(agent: str, now: float, **fields: object) -> Json:
    return {"schemaVersion": 1, "ts": utc_stamp(now), "agent": agent, **fields}
