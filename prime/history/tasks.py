"""The record of tasks. It stores how each began and ended; where an open one stands is read off its requests."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import cast

from bridges.authority.approvals import Approvals
from bridges.flow.store import FlowStore
from bridges.host.messages import FINISHED, RunRecord, RunSummary
from bridges.host.tasks import Standing, Task, TaskRun, TaskState, TaskSummary, short
from bridges.inbox.wording import choices_in, with_choices
from bus.log import SignalLog
from bus.requests import OpenRequest
from bus.signal import OPERATOR, Signal
from prime.history.runs import Runs
from zoolib.clock import Clock
from zoolib.database import Database, Row, Schema
from zoolib.errors import UsageError, ZooError
from zoolib.text import one_line

MOST_KEPT = 200_000
MOST_RUNS_SHOWN = 500  # The latest of a task's. Its tokens and cost are those of all.
TITLE_CHARS = 200
DUTY = "(its duty)"

HoldOn = Callable[[str], str | None]  # Says why a soul takes no work, if so.

SCHEMA = Schema(
    "tasks",
    [
        f"""
        CREATE TABLE tasks (
            id TEXT PRIMARY KEY, soul TEXT NOT NULL, asker TEXT NOT NULL, title TEXT NOT NULL, request TEXT NOT NULL,
            opened REAL NOT NULL, updated REAL NOT NULL, state TEXT NOT NULL, result TEXT, error TEXT);
        CREATE INDEX tasks_by_age ON tasks (updated);
        CREATE INDEX tasks_by_soul ON tasks (soul, updated);
        INSERT INTO tasks SELECT first.thread, coalesce(runs.soul, recipient), principal,
            substr(coalesce(json_extract(data, '$.text'), '{DUTY}'), 1, {TITLE_CHARS}), first.id, received,
            coalesce(ended, received),
            CASE coalesce(outcome, 'ok') WHEN 'ok' THEN 'done' WHEN 'cancelled' THEN outcome ELSE 'failed' END,
            reply, error
        FROM (SELECT min(seq), * FROM signals WHERE type = 'request' GROUP BY thread) AS first
        LEFT JOIN (SELECT max(id), * FROM runs GROUP BY signal) AS runs ON runs.signal = first.id
        """
    ],
)


@dataclass(eq=False)
class TaskStore:
    db: Database
    signals: SignalLog
    runs: Runs
    approvals: Approvals
    flow: FlowStore

    def __post_init__(self) -> None:
        self.db.migrate(SCHEMA)

    @classmethod
    def reading(cls, db: Database) -> "TaskStore":
        """Open the record for a reader, which needs no Prime."""
        return cls(db, SignalLog(db), Runs(db), Approvals(db, Clock()), FlowStore(db))

    def begin(self, request: Signal, soul: str, now: float) -> None:
        """Record a request that serves no other.

        Only the operator and a task's own asker go on with one that exists. A soul's request may just share its thread.
        """
        asker = self.asker_of(request.thread)
        if asker is None or request.principal in (OPERATOR, asker):
            title = one_line(request.text, TITLE_CHARS) or DUTY
            self.db.run(
                """INSERT INTO tasks VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6, 'done', NULL, NULL) ON CONFLICT DO UPDATE
                SET (soul, asker, title, request, updated, result, error) = (?2, ?3, ?4, ?5, ?6, NULL, NULL)""",
                *(request.thread, soul, request.principal, title, request.id, now),
            )

    def end(self, request: Signal, result: RunSummary | ZooError, now: float, *, is_cancelled: bool) -> None:
        reply, error = (None, str(result)) if isinstance(result, ZooError) else (result["reply"], result["error"])
        is_done = not isinstance(result, ZooError) and result["outcome"] in FINISHED
        state = "cancelled" if is_cancelled else "done" if is_done else "failed"
        sql = "UPDATE tasks SET (state, result, error, updated) = (?, ?, ?, ?) WHERE id = ? AND request = ?"
        self.db.run(sql, state, reply or None, None if is_cancelled else error, now, request.thread, request.id)

    def asker_of(self, id: str) -> str | None:
        return cast(str | None, self.db.value("SELECT asker FROM tasks WHERE id = ?", id))

    def named(self, start: str) -> str:
        """Give the id of the one task that starts like this."""
        start = start.strip()
        ids = [id for (id,) in self.db.run("SELECT id FROM tasks WHERE id >= ? ORDER BY id LIMIT 2", start)]
        found = [id for id in ids if start and id.startswith(start)]
        if not found:
            raise UsageError(f"there is no task {one_line(start, 70)!r}; `zoo tasks --all` lists them")
        if len(found) > 1 and start != found[0]:
            raise UsageError(f"several tasks start with {start!r}, such as {short(found[0])}; give more of the id")
        return str(found[0])

    def get(self, id: str, hold_on: HoldOn) -> Task:
        return self._shown(self.db.rows("SELECT * FROM tasks WHERE id = ?", self.named(id))[0], hold_on)

    def latest(self, hold_on: HoldOn, soul: str | None, limit: int, *, finished: bool) -> list[Task]:
        """List the open tasks, or with `finished` any, the oldest of the latest first."""
        terms = [] if finished else ["id IN (SELECT thread FROM open_requests)"]
        if soul:
            terms.append("soul = ?2" if finished else "+soul = ?2")  # The plus keeps the index of all tasks out of it.
        order = "updated" if finished else "+updated"
        sql = f"SELECT * FROM tasks WHERE {' AND '.join(terms) or 1} ORDER BY {order} DESC LIMIT ?1"
        return [self._shown(row, hold_on) for row in self.db.rows(sql, limit, *filter(None, [soul]))[::-1]]

    def asked_by(self, asker: str, hold_on: HoldOn, limit: int) -> list[Task]:
        """List the tasks in which an asker has said something, the oldest of the latest first."""
        sql = "SELECT * FROM tasks WHERE asker = ? AND title != ? ORDER BY updated DESC LIMIT ?"
        return [self._shown(row, hold_on) for row in self.db.rows(sql, asker, DUTY, limit)[::-1]]

    def standing(self, requests: list[OpenRequest], hold_on: HoldOn) -> Standing:
        """Say where the work on these requests stands. It waits only if no part of it can go on."""
        ids = [request.id for request in requests]
        queued = [item for id in ids for item in self.signals.requests.queued_for(id)]
        approvals = self.approvals.undecided_for(ids)
        pending = [approval["id"] for approval in approvals if approval["state"] == "pending"]
        unanswered = [request for request in requests if not request.is_answered]
        questions = [self.signals.get(request.id) for request in unanswered if request.receiver == OPERATOR]
        waits = [f"approval {id}" for id in pending] + ["your answer" for _ in questions]
        waits += [request.receiver for request in unanswered if "@" in request.receiver]
        state: TaskState = "running" if len(pending) < len(approvals) else "waiting"
        for item in queued:
            if hold := hold_on(item.soul):
                waits.append(f"{item.soul}, which is {hold}")
            elif item.lack:
                waits.append(item.lack)
            elif self.runs.is_under_way(item.soul, ids):
                state = "running"
            elif state == "waiting":
                state = "queued"
        return {
            "state": state,
            "waiting_for": "; ".join(dict.fromkeys(waits)) or None,
            "approvals": pending,
            "question": next((with_choices(its.text, choices_in(its.data)) for its in questions if its), None),
        }

    def prune(self, before: float, step: int) -> int:
        """Forget up to `step` finished tasks that are old or surplus."""
        surplus = self.db.value("SELECT updated FROM tasks ORDER BY updated DESC LIMIT 1 OFFSET ?", MOST_KEPT) or 0
        sql = """DELETE FROM tasks WHERE id IN (
            SELECT id FROM tasks WHERE updated < ? AND id NOT IN (SELECT thread FROM open_requests) LIMIT ?)"""
        return self.db.run(sql, max(before, surplus), step).rowcount

    def summary_of(self, row: Row, hold_on: HoldOn) -> TaskSummary:
        """Add to a row of `tasks` where the task stands, its labels and what it has spent."""
        id = row["id"]
        task: Row = row | {"waiting_for": None, "approvals": [], "question": None}
        sources = self.flow.labels_of_task(id).sources
        task |= {"labels": list(sources), "label_sources": sources}
        if requests := self.signals.requests.in_thread(id):
            task |= self.standing(requests, hold_on)
        tokens, cost = self.runs.spent_on(id)
        return cast(TaskSummary, task | {"tokens": tokens, "cost": cost})

    def _shown(self, row: Row, hold_on: HoldOn) -> Task:
        runs = list(self._as_tree(self.runs.of_task(row["id"], MOST_RUNS_SHOWN)))
        return {**self.summary_of(row, hold_on), "runs": runs}

    def _as_tree(self, runs: list[RunRecord]) -> Iterator[TaskRun]:
        """Order runs depth first: each request's own, with those of the requests that it sent in between."""
        served = {run["serves"] for run in runs}
        parts: dict[str, list[RunRecord | str]] = defaultdict(list)  # By request: its runs, and its requests' ids.
        for run in runs:
            if not any(isinstance(part, dict) for part in parts[run["serves"]]):
                parent = request.serves if (request := self.signals.get(run["serves"])) else ""
                parts[parent if parent in served else ""].append(run["serves"])
            parts[run["serves"]].append(run)

        def walk(request: str, depth: int) -> Iterator[TaskRun]:
            for part in parts[request]:
                yield from walk(part, depth + 1) if isinstance(part, str) else [TaskRun(**part, depth=depth)]

        return walk("", -1)


def stored_holds(db: Database) -> HoldOn:
    """Read which souls are held, for a command that does not ask Prime."""
    holds = dict(db.run("SELECT soul, hold FROM holds").fetchall())
    return lambda soul: holds.get(soul) or holds.get("*")
