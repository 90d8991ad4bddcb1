"""The record of runs, and what each soul carries from one to the next: conversations and its duty's memory."""

import asyncio
import json
from collections.abc import Callable
from typing import Literal, NamedTuple, TypedDict, Unpack, cast

from bridges.host.api import History
from bridges.host.messages import ConversationSummary, Json, Kind, Outcome, Passage, RunRecord
from prime.history import search
from zoolib.database import Database, Schema
from zoolib.text import to_json

MOST_KEPT = 200_000
_OF_TASK = "WHERE thread = ? AND serves != ''"
SCHEMA = Schema(
    "runs",
    [
        """
        CREATE TABLE runs (
            id INTEGER PRIMARY KEY AUTOINCREMENT, soul TEXT NOT NULL, trigger TEXT NOT NULL, kind TEXT NOT NULL,
            signal TEXT NOT NULL, thread TEXT NOT NULL, attempt INTEGER NOT NULL, missed INTEGER NOT NULL,
            started REAL NOT NULL, ended REAL, outcome TEXT, reply TEXT, error TEXT,
            tokens INTEGER NOT NULL DEFAULT 0, files TEXT NOT NULL DEFAULT '[]');
        CREATE INDEX runs_by_soul ON runs (soul);
        CREATE INDEX runs_by_start ON runs (started);
        CREATE INDEX open_runs ON runs (id) WHERE outcome IS NULL;
        CREATE TABLE transcripts (run INTEGER PRIMARY KEY, messages TEXT NOT NULL);
        CREATE TABLE conversations (
            soul TEXT NOT NULL, thread TEXT NOT NULL, updated REAL NOT NULL, messages TEXT NOT NULL,
            PRIMARY KEY (soul, thread));
        CREATE TABLE duty_memory (soul TEXT PRIMARY KEY, memory TEXT NOT NULL)
        """,
        "CREATE INDEX conversations_by_age ON conversations (updated)",
        "ALTER TABLE runs ADD cost REAL NOT NULL DEFAULT 0",
        """
        ALTER TABLE runs ADD serves TEXT NOT NULL DEFAULT '';
        UPDATE runs SET serves = CASE kind WHEN 'answer' THEN thread ELSE signal END WHERE kind != 'notice';
        CREATE INDEX runs_by_task ON runs (thread) WHERE serves != ''
        """,
        "CREATE INDEX model_runs ON runs (soul, id) WHERE kind IN ('question', 'answer')",
    ],
)


class RunStart(TypedDict):
    soul: str
    trigger: str
    kind: Kind
    signal: str
    thread: str
    serves: str
    attempt: int
    missed: int
    started: float


class RunEnd(TypedDict):
    outcome: Outcome
    reply: str
    error: str | None
    tokens: int
    cost: float
    files: list[str]
    ended: float


class LastRun(TypedDict):
    id: int
    started: float
    outcome: Outcome
    error: str | None  # Its start.


class MessagesRow(NamedTuple):
    """Names one stored conversation or transcript."""

    table: Literal["conversations", "transcripts"]
    rowid: int


class Runs(History):
    def __init__(self, db: Database) -> None:
        self._db = db
        db.migrate(SCHEMA)

    def begin(self, **start: Unpack[RunStart]) -> int:
        return self._db.insert("runs", **start)

    def end(self, id: int, transcript: list[Json], **end: Unpack[RunEnd]) -> None:
        columns = {name: to_json(value) if name == "files" else value for name, value in end.items()}
        self._db.run(f"UPDATE runs SET {', '.join(f'{c} = ?' for c in columns)} WHERE id = ?", *columns.values(), id)
        if transcript:
            self._db.insert("transcripts", run=id, messages=to_json(transcript))

    def note_spending(self, id: int, tokens: int, cost: float) -> None:
        """Record what a run has spent so far, so that it shows at once and outlives a crash."""
        self._db.run("UPDATE runs SET tokens = ?, cost = ? WHERE id = ?", tokens, cost, id)

    def close_abandoned(self, now: float) -> None:
        sql = "UPDATE runs SET outcome = 'failed', ended = ?, error = ? WHERE outcome IS NULL"
        self._db.run(sql, now, "Prime ended in mid-run")

    def __getitem__(self, id: int) -> RunRecord:
        return self._select("WHERE id = ?", id)[0]

    def get(self, id: int) -> RunRecord | None:
        return next(iter(self._select("WHERE id = ?", id)), None)

    def recent(self, soul: str | None = None, limit: int = 20) -> list[RunRecord]:
        """List the latest finished runs, oldest first."""
        where, values = ("AND soul = ?", [soul]) if soul else ("", [])
        return self._select(f"WHERE outcome IS NOT NULL {where} ORDER BY id DESC LIMIT ?", *values, limit)[::-1]

    def last(self, soul: str) -> LastRun | None:
        sql = """SELECT id, started, outcome, substr(error, 1, 600) AS error FROM runs
            WHERE soul = ? AND outcome IS NOT NULL ORDER BY id DESC LIMIT 1"""
        return cast(LastRun | None, self._db.row(sql, soul))

    def oldest_id(self) -> int | None:
        return cast(int | None, self._db.value("SELECT min(id) FROM runs"))

    def of_task(self, task: str, limit: int) -> list[RunRecord]:
        """List a task's latest runs, oldest first."""
        return self._select(f"{_OF_TASK} ORDER BY id DESC LIMIT ?", task, limit)[::-1]

    def spent_on(self, task: str) -> tuple[int, float]:
        tokens, cost = self._db.run(f"SELECT total(tokens), total(cost) FROM runs {_OF_TASK}", task).fetchone()
        return int(tokens), cost

    def is_under_way(self, soul: str, requests: list[str]) -> bool:
        """Whether the soul is on a run for one of these requests."""
        sql = "SELECT serves FROM runs INDEXED BY open_runs WHERE outcome IS NULL AND soul = ?"
        return self._db.value(sql, soul) in requests

    def outcome_for(self, soul: str, signal_id: str) -> str | None:
        """Give the outcome of the latest run that handled this signal."""
        sql = "SELECT outcome FROM runs WHERE soul = ? AND signal = ? ORDER BY id DESC LIMIT 1"
        outcome: str | None = self._db.value(sql, soul, signal_id)
        return outcome

    def transcript(self, id: int) -> list[Json]:
        return list(json.loads(self._db.value("SELECT messages FROM transcripts WHERE run = ?", id) or "[]"))

    def conversation(self, soul: str, thread: str) -> list[Json]:
        sql = "SELECT messages FROM conversations WHERE soul = ? AND thread = ?"
        return list(json.loads(self._db.value(sql, soul, thread) or "[]"))

    def conversations(self, soul: str, limit: int) -> list[ConversationSummary]:
        """List a soul's conversations, the latest first."""
        sql = """SELECT thread, updated, substr(json_extract(messages, '$[0].content'), 1, 400) AS opening
            FROM conversations WHERE soul = ? ORDER BY updated DESC LIMIT ?"""
        return cast(list[ConversationSummary], self._db.rows(sql, soul, limit))

    def all_conversations(self) -> list[tuple[str, str]]:
        """List the soul and thread of each conversation."""
        return self._db.run("SELECT soul, thread FROM conversations").fetchall()

    async def search_thread(self, soul: str, thread: str, query: str) -> list[Passage]:
        return await asyncio.to_thread(search.search, search.in_thread(self._db, soul, thread), query)

    async def search_compacted(self, soul: str, query: str) -> list[Passage]:
        return await asyncio.to_thread(search.search, search.in_compacted(self._db, soul), query)

    def keep_conversation(self, soul: str, thread: str, messages: list[Json], now: float) -> None:
        self._db.run("REPLACE INTO conversations VALUES (?, ?, ?, ?)", soul, thread, now, to_json(messages))

    def messages_with(self, texts: list[str]) -> list[MessagesRow]:
        """Find the conversations and transcripts that hold any of these texts. This reads them all."""
        stored = [to_json(text)[1:-1] for text in texts]
        return [
            MessagesRow(table, rowid)
            for table in ("conversations", "transcripts")
            for rowid, messages in self._db.run(f"SELECT rowid, messages FROM {table}")
            if any(text in messages for text in stored)
        ]

    def rewrite_messages(self, row: MessagesRow, change: Callable[[Json], Json]) -> None:
        """Change each message of a conversation or transcript, if it is still stored."""
        if stored := self._db.value(f"SELECT messages FROM {row.table} WHERE rowid = ?", row.rowid):
            messages = to_json([change(message) for message in json.loads(stored)])
            self._db.run(f"UPDATE {row.table} SET messages = ? WHERE rowid = ?", messages, row.rowid)

    def memory(self, soul: str) -> Json:
        return dict(json.loads(self._db.value("SELECT memory FROM duty_memory WHERE soul = ?", soul) or "{}"))

    def keep_memory(self, soul: str, memory: Json) -> None:
        self._db.run("REPLACE INTO duty_memory VALUES (?, ?)", soul, to_json(memory))

    def prune(self, before: float, step: int = -1) -> int:
        """Forget what is old or surplus, or `step` rows of each kind. Indexes find them, so what stays is not read."""
        db, floor = self._db, (self._db.value("SELECT max(id) FROM runs") or 0) - MOST_KEPT
        with db.transaction():
            sql = """DELETE FROM runs WHERE id IN (
                SELECT id FROM runs WHERE started < ? AND outcome IS NOT NULL
                UNION ALL SELECT id FROM runs WHERE id <= ? AND outcome IS NOT NULL LIMIT ?) RETURNING id"""
            gone = db.run(sql, before, floor, step).fetchall()
            db.connection.executemany("DELETE FROM transcripts WHERE run = ?", gone)
            sql = "DELETE FROM conversations WHERE rowid IN (SELECT rowid FROM conversations WHERE updated < ? LIMIT ?)"
            return len(gone) + db.run(sql, before, step).rowcount

    def _select(self, rest: str, *values: object) -> list[RunRecord]:
        rows = self._db.rows(f"SELECT * FROM runs {rest}", *values)
        return [
            cast(RunRecord, row | {"files": json.loads(row["files"]), "task": row["thread"] if row["serves"] else None})
            for row in rows
        ]
