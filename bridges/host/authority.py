"""The JSON that describes authority: approvals, audit entries, grants and their holders.

Every command imports this module, so it needs the standard library alone.
"""

from typing import Any, Literal, TypedDict

from bridges.host.messages import Json

Scopes = dict[str, Any]  # By capability. Each capability declares the type of its own scope.
ApprovalState = Literal[
    "pending", "denied", "expired", "withdrawn", "replaced", "running", "unknown", "done", "queued", "refused", "failed"
]


Allowance = Literal["once", "task", "always"]  # For how long a yes lets a task send to the party of a held call.


class Approval(TypedDict):
    """A call that waits for the operator, or once did."""

    id: int
    soul: str
    cap: str
    method: str
    arguments: Json
    run: int
    thread: str
    hops: int
    origin: str
    serves: str  # The request that waits for it.
    helper: str  # The holder of the grants that a helper's call inherited. Empty for a soul's own call.
    asked: float
    expires: float
    state: ApprovalState
    decided: float | None
    result: str | None
    provenance: str  # Where the content of the call comes from.
    party: str  # To whom it could leak, if that is why it waits.
    reason: str  # Why a call that was carried out is not `done`.
    detail: str  # The whole call, as the operator reads it.


class AuditEvent(TypedDict):
    """The fields of an audit entry that its hash covers."""

    at: float
    soul: str
    event: str
    cap: str
    method: str
    detail: str
    run: int | None


class AuditEntry(AuditEvent):
    id: int
    hash: str


class AuditVerdict(TypedDict):
    """The result of checking the audit log against its chain and its signed checkpoint."""

    ok: bool
    fault: str | None
    entries: int  # How many were found good.
    signed: int  # The id of the last entry that the checkpoint covers.
    head: str  # The hash of the last good entry.


# `from` is a keyword, so the class syntax cannot declare it.
GrantTerms = TypedDict("GrantTerms", {"soul": str, "cap": str, "scope": Any, "from": str, "limits": str})


class ShownGrant(GrantTerms):
    """A grant as `zoo caps` and the dashboard show it."""

    id: int
    parent: int | None
    state: str
    methods: list[str] | None
    uses_left: int | None
    expires: float | None
    rate: str | None
    preapproved: bool


class HeldGrant(ShownGrant):
    waits: list[str]  # The methods of which every call waits for the operator, or if all do the capability.


class NewGrant(GrantTerms):
    """The result of `zoo grant`. A grant that lives in the database also has the keys of a `ShownGrant`."""

    replaced: Any  # The standing scope that it took the place of, or None.


class Holdings(TypedDict):
    """What one holder holds itself."""

    soul: str
    caps: Scopes
    approve: list[str]  # The capabilities and methods whose calls wait for the operator.
    grants: list[HeldGrant]


class Borrowable(TypedDict):
    """A soul whose authority a holder could borrow, how, and what that would add."""

    soul: str
    via: list[str]
    gains: Scopes


class HolderEntry(Holdings):
    """One line of `zoo caps --json`."""

    reach: list[Borrowable]
