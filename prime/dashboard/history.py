"""What the page reads. Each query has a read-only connection of its own, so it works in a thread and with no Prime."""

import os
import time
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from functools import cached_property
from typing import Annotated, Any, TypeVar, cast

from pydantic import Field, validate_call

from bridges.authority.approvals import Approvals
from bridges.host.authority import AuditEntry
from bridges.host.paths import Roots
from bus.log import SignalLog
from prime.dashboard.holdings import holdings
from prime.dashboard.views import (
    Activity,
    ApprovalLists,
    DaySpent,
    Holders,
    LoggedSignal,
    RunCount,
    RunDetails,
    RunLine,
    SignalPage,
    Slot,
    SoulAbout,
    Totals,
    WikiPage,
)
from prime.dashboard.wiki import Wiki
from prime.history.runs import Runs
from prime.settings.schema import Settings
from zoolib.clock import Clock
from zoolib.database import Database, Row
from zoolib.errors import UsageError
from zoolib.folder import Folder, Missing

PAGE = 100
LOG_BYTES = 64 << 10
SLOT_SECONDS = 600  # The timeline's grain.
CHART_DAYS = 14

F = TypeVar("F", bound=Callable[..., Any])
Number = Annotated[int, Field(ge=0, lt=2**63)]
Words = Annotated[str, Field(max_length=1024)]
QUERIES: dict[str, Callable[..., Any]] = {}


def query(function: F) -> F:
    """Offer a method as `/api/read/<name>`, with the address's parameters as its arguments."""
    QUERIES[function.__name__] = validate_call(function)
    return function


class History:
    def __init__(self, roots: Roots, settings: Settings) -> None:
        self._roots, self._settings = roots, settings

    @cached_property
    def _db(self) -> Database:
        return Database(self._roots.database, readonly=True)

    def close(self) -> None:
        if "_db" in vars(self):
            self._db.close()

    @query
    def activity(self, since: Number = 0) -> Activity:
        """Give the runs of 24 hours, counted by soul and slot, and the tokens of two weeks, by day.

        No slot before `settled` will change, so the next call passes that as `since`.
        """
        now = time.time()
        rows = self._db.rows(
            f"""SELECT soul, CAST(started / {SLOT_SECONDS} AS INTEGER) * {SLOT_SECONDS} AS start, count(*) AS runs,
                CAST(max(coalesce(ended, ?1)) AS INTEGER) AS end, sum(outcome IS 'failed') AS failed,
                sum(outcome IS NULL) AS running, sum(outcome IS 'ok') AS ok, sum(outcome IS 'partial') AS partial,
                coalesce(max(iif(outcome IN ('failed', 'partial'), id, NULL)), max(id)) AS run
            FROM runs INDEXED BY runs_by_start WHERE started >= max(?1 - 86400, ?2) GROUP BY 1, 2""",
            now,
            since,
        )
        slots = cast(list[Slot], rows)
        previous = (int(now) // SLOT_SECONDS - 1) * SLOT_SECONDS
        settled = min([previous, *(slot["start"] for slot in slots if slot["running"])])
        today = datetime.fromtimestamp(now, self._settings.zone).date()
        days = [str(today - timedelta(back)) for back in reversed(range(CHART_DAYS))]
        spent = self._db.rows("SELECT day, soul, tokens, cost FROM spending WHERE day >= ? AND tokens", days[0])
        return {"now": now, "settled": settled, "slots": slots, "days": days, "spent": cast(list[DaySpent], spent)}

    @query
    def soul(self, name: Words) -> SoulAbout:
        name = self._settings.soul_named(name)
        settings = self._settings.souls[name]
        return {"name": name, "about": settings.about, "schedule": settings.schedule}

    @query
    def runs(self, soul: Words, before: Number | None = None) -> list[RunLine]:
        columns = "id, trigger, kind, started, ended, outcome, tokens, substr(coalesce(error, reply), 1, 200) AS result"
        return cast(list[RunLine], self._newest("runs", columns, "id", {"soul = ?": soul, "id < ?": before}))

    @query
    def run(self, id: Number) -> RunDetails:
        runs = Runs(self._db)
        if (found := runs.get(id)) is None:
            raise UsageError(f"there is no run {id}; old runs are forgotten after oversight.keep_days")
        sql = "SELECT * FROM audit WHERE soul = ? AND run = ? ORDER BY id LIMIT 500"
        calls = cast(list[AuditEntry], self._db.rows(sql, found["soul"], id))
        return {**found, "transcript": runs.transcript(id), "calls": calls}

    @query
    def signals(
        self,
        type: Words | None = None,
        soul: Words | None = None,
        thread: Words | None = None,
        text: Words | None = None,
        verified: bool | None = None,
        after: Number | None = None,
        before: Number | None = None,
    ) -> SignalPage:
        """Search the signals, newest first.

        `latest` is the next call's `after`, so that a live search reads each signal once.
        """
        log, latest = SignalLog(self._db), self._db.value("SELECT max(seq) FROM signals") or 0
        terms = {
            "type = ?": type,
            "? IN (sender, recipient)": soul,
            "thread = ?": thread and log.thread_named(thread),
            r"data LIKE ? ESCAPE '\'": _containing(text),
            "(event IS NOT NULL) = ?": verified,
            "seq > ?": after,
            "seq < ?": before or latest + 1,
        }
        rows = self._newest("signals", "seq, id, received", "seq", terms)
        found: list[LoggedSignal] = [
            {**signal.as_json(), "seq": row["seq"], "received": row["received"], "event": None}
            for row in rows
            if (signal := log.get(row["id"]))
        ]
        return {"signals": found, "latest": latest}

    @query
    def audit(
        self, soul: Words | None = None, event: Words | None = None, before: Number | None = None
    ) -> list[AuditEntry]:
        return cast(
            list[AuditEntry], self._newest("audit", "*", "id", {"soul = ?": soul, "event = ?": event, "id < ?": before})
        )

    @query
    def caps(self, soul: Words | None = None, seen: Words | None = None) -> Holders:
        return holdings(self._db, self._settings, soul, seen)

    @query
    def approvals(self) -> ApprovalLists:
        store = Approvals(self._db, Clock())
        return {"pending": store.in_state("pending"), "decided": store.decided(20)}

    @query
    def log(self, soul: Words) -> list[str]:
        try:
            with Folder(self._roots.logs).open(f"{self._settings.soul_named(soul)}.log") as file:
                start = file.seek(max(0, file.seek(0, os.SEEK_END) - LOG_BYTES))
                lines = file.read(LOG_BYTES).decode(errors="replace").removesuffix("\n").split("\n")
        except Missing:
            return []
        return [line for line in (lines[1:] or lines if start else lines) if line]

    @query
    def wiki_pages(self) -> list[str]:
        return Wiki(self._roots).pages

    @query
    def wiki_page(self, path: Words, seen: float | None = None) -> WikiPage:
        return Wiki(self._roots).page(path, seen)

    @query
    def totals(self) -> Totals:
        """Count signals, runs and dead letters for the metrics.

        Sequence numbers are never reused, so they count across pruning.
        """
        sql = """SELECT soul, outcome, count(*) AS runs FROM runs INDEXED BY runs_by_start
            WHERE started >= ? AND outcome IS NOT NULL GROUP BY 1, 2"""
        counted = dict(self._db.run("SELECT name, seq FROM sqlite_sequence").fetchall())
        return {"counted": counted, "runs_24h": cast(list[RunCount], self._db.rows(sql, time.time() - 86400))}

    def _newest(self, table: str, columns: str, order: str, terms: Mapping[str, object]) -> list[Row]:
        given = {term: value for term, value in terms.items() if value is not None}
        sql = f"SELECT {columns} FROM {table} WHERE {' AND '.join(given) or 1} ORDER BY {order} DESC LIMIT {PAGE}"
        return self._db.rows(sql, *given.values())


def _containing(text: str | None) -> str | None:
    """Make a pattern for LIKE that finds `text` inside a JSON string."""
    if not text:
        return None
    in_json = text.replace("\\", "\\\\").replace('"', '\\"')
    return "%" + "".join(f"\\{letter}" if letter in "\\%_" else letter for letter in in_json) + "%"
