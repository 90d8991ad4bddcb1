"""Calls that wait for the operator. Each is stored with its exact arguments and carried out at most once."""

import json
import re
from collections.abc import Callable, Sequence
from typing import cast

from bridges.host.authority import Approval, ApprovalState
from bridges.run import Run
from zoolib.clock import Clock
from zoolib.database import Database, Row, Schema
from zoolib.errors import Busy, UsageError, ZooError
from zoolib.text import to_json

MAX_PENDING = 100  # For each soul.
MAX_CHARS = 100_000
# Fillers and variation selectors, which Python counts as printable.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
_CAUSE = ("soul", "thread", "hops", "origin", "helper", "serves")

SCHEMA = Schema(
    "approvals",
    [
        """
        CREATE TABLE approvals (
            id INTEGER PRIMARY KEY AUTOINCREMENT, soul TEXT NOT NULL, cap TEXT NOT NULL, method TEXT NOT NULL,
            arguments TEXT NOT NULL, run INTEGER NOT NULL, thread TEXT NOT NULL, hops INTEGER NOT NULL,
            origin TEXT NOT NULL, helper TEXT NOT NULL, asked REAL NOT NULL, expires REAL NOT NULL,
            state TEXT NOT NULL, decided REAL, result TEXT);
        CREATE INDEX approvals_by_state ON approvals (state, soul)
        """,
        """
        ALTER TABLE approvals ADD COLUMN provenance TEXT NOT NULL DEFAULT '';
        ALTER TABLE approvals ADD COLUMN reason TEXT NOT NULL DEFAULT ''
        """,
        "ALTER TABLE approvals ADD COLUMN serves TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE approvals ADD COLUMN party TEXT NOT NULL DEFAULT ''",
    ],
)


class Approvals:
    """Stores each call that needs approval, with its state.

    `pending` becomes `denied`, `expired`, `withdrawn` or `replaced`; or `running`, and then `unknown` or a `Verdict`.
    """

    def __init__(self, db: Database, clock: Clock) -> None:
        self._db, self._clock = db, clock
        self.lifetime = 72 * 3600.0
        self.on_request: Callable[[], None] = lambda: None
        db.migrate(SCHEMA)

    def request(
        self, run: Run, cap: str, method: str, arguments: dict[str, object], provenance: str = "", party: str = ""
    ) -> int:
        """Store a call and give its id.

        A call that waits already keeps its id, so a retried run or a routine adds none. Another task gets its own,
        since only one can hear the result.
        """
        text = to_json(arguments)
        if len(text) > MAX_CHARS:
            raise ZooError(f"a call that the operator must read may have {MAX_CHARS:,} characters; split it")
        waiting = "FROM approvals WHERE state = 'pending' AND soul = ?"
        sql = f"SELECT id {waiting} AND method = ? AND arguments = ? AND (thread = ? OR ?)"
        if same := self._db.value(sql, run.soul, method, text, run.thread, run.is_routine or not run.serves):
            return int(same)
        if self._db.value(f"SELECT count(*) {waiting}", run.soul) >= MAX_PENDING:
            raise Busy(f"{MAX_PENDING} calls of {run.soul} already wait for the operator")
        cause = {"run": run.id} | {name: getattr(run, name) for name in _CAUSE}
        times = {"asked": (now := self._clock.now()), "expires": now + self.lifetime}
        call = {"cap": cap, "method": method, "arguments": text, "provenance": provenance, "party": party}
        id = self._db.insert("approvals", **cause, **times, **call, state="pending")
        self._db.after_commit(self.on_request)
        return id

    def in_state(self, state: ApprovalState) -> list[Approval]:
        return [_shown(row) for row in self._db.rows("SELECT * FROM approvals WHERE state=? ORDER BY id", state)]

    def undecided_for(self, requests: list[str]) -> list[Approval]:
        """List the calls that these requests still wait for: those that are pending, or are being carried out."""
        sql = """SELECT * FROM approvals WHERE state IN ('pending', 'running')
            AND serves IN (SELECT value FROM json_each(?)) ORDER BY id"""
        return [_shown(row) for row in self._db.rows(sql, to_json(requests))]

    def held_for(self, run: Run, cap: str, party: str) -> Approval | None:
        sql = "SELECT * FROM approvals WHERE state = 'pending' AND soul = ? AND thread = ? AND cap = ? AND party = ?"
        row = self._db.row(sql, run.soul, run.thread, cap, party)
        return _shown(row) if row else None

    def latest(self, cap: str, serves: str) -> Approval | None:
        """Give the last approval of one kind that a request has waited for. One that was edited is not it."""
        sql = "SELECT * FROM approvals WHERE cap = ? AND serves = ? AND state != 'replaced' ORDER BY id DESC"
        row = self._db.row(sql, cap, serves)
        return _shown(row) if row else None

    def decided(self, limit: int) -> list[Approval]:
        """List the calls that were decided last, newest first."""
        sql = "SELECT * FROM approvals WHERE state NOT IN ('pending', 'replaced') ORDER BY decided DESC LIMIT ?"
        return [_shown(row) for row in self._db.rows(sql, limit)]

    def next_expiry(self) -> float | None:
        found: float | None = self._db.value("SELECT min(expires) FROM approvals WHERE state = 'pending'")
        return found

    def overdue(self) -> list[Approval]:
        sql = "SELECT * FROM approvals WHERE state = 'pending' AND expires <= ?"
        return [_shown(row) for row in self._db.rows(sql, self._clock.now())]

    def count_pending(self) -> int:
        return int(self._db.value("SELECT count(*) FROM approvals WHERE state = 'pending'"))

    def get(self, id: int) -> Approval:
        row = self._db.row("SELECT * FROM approvals WHERE id = ?", id)
        if row is None:
            raise UsageError(f"there is no approval {id}; `zoo approvals` lists those that wait")
        return _shown(row)

    def move(
        self, id: int, old: ApprovalState, new: ApprovalState, result: str | None = None, reason: str = ""
    ) -> Approval:
        found = self.get(id)
        if found["state"] != old:
            raise ZooError(f"approval {id} is already {found['state']}")
        sql = "UPDATE approvals SET state = ?, decided = ?, result = ?, reason = ? WHERE id = ?"
        self._db.run(sql, new, self._clock.now(), result, reason, id)
        return self.get(id)

    def prune(self, before: float) -> None:
        self._db.run("DELETE FROM approvals WHERE decided < ? AND state NOT IN ('running', 'queued')", before)


def provenance_of(about: str, preview: Sequence[str]) -> str:
    """Join what an approval says of its call: one line about it, and then the lines of its preview."""
    return "\n".join(line.replace("\n", "\\n") for line in (about, *preview))


def run_of(approval: Approval) -> Run:
    """Rebuild the run on whose behalf the call is carried out."""
    return Run(
        approval["run"],
        approval["soul"],
        approval["thread"],
        approval["hops"],
        approval["origin"],
        helper=approval["helper"],
        serves=approval["serves"],
        is_routine=bool(approval["run"]) and not approval["serves"],
    )


def ending_of(approval: Approval) -> str:
    """Say what became of a decided call, as the end of a sentence that names it."""
    state, reason, result = approval["state"], approval["reason"], approval["result"] or ""
    if state in ("queued", "refused"):  # The result is only a receipt.
        return f"is {state}: {reason}"
    return f"is {state}: {reason} {result}" if reason else f"is {state}: {result}"


def _shown(row: Row) -> Approval:
    """Add what the operator reads. A null argument is one that was left out, but an MCP tool may give it a meaning."""
    arguments = json.loads(row["arguments"])
    given = {name: value for name, value in arguments.items() if value is not None or row["cap"] == "mcp"}
    lines = [f"{row['method']} {to_json(given)}", *row.get("provenance", "").split("\n")]
    return cast(Approval, row | {"arguments": arguments, "detail": "\n".join(map(_plain, filter(None, lines)))})


def _plain(text: str) -> str:
    """Escape each character of this JSON that prints as nothing, since a message could hide in those."""
    escaped = (json.dumps(c)[1:-1] if not c.isprintable() or _BLANK.match(c) else c for c in text)
    return text if text.isascii() and text.isprintable() else "".join(escaped)
