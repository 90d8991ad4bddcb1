"""Remembers where the operator made a request or a job delivers, and sends its response there."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from bridges.host.delivery import INBOX, ReplyChannel, ReplyTo, TaskCancelled
from bridges.host.service import Service
from bridges.host.tasks import short
from bridges.inbox.service import OperatorInbox
from bridges.peers.envelope import peer_of
from bus.log import SignalLog
from bus.signal import OPERATOR, PRIME, Signal
from prime.broker.requests import RequestTracker
from zoolib.database import Database, Row, Schema
from zoolib.errors import ZooError
from zoolib.text import to_json

_TO_INBOX = ReplyTo(INBOX)

SCHEMA = Schema(
    "replies",
    [
        """
        CREATE TABLE reply_routes (
            request TEXT PRIMARY KEY, channel TEXT NOT NULL, receiver TEXT NOT NULL, details TEXT NOT NULL)
        """,
        "ALTER TABLE reply_routes ADD COLUMN job TEXT NOT NULL DEFAULT ''",
        # Where the job of each task delivers. It outlasts the route, for a retry.
        """
        CREATE TABLE job_routes (
            task TEXT PRIMARY KEY, channel TEXT NOT NULL, receiver TEXT NOT NULL, details TEXT NOT NULL,
            job TEXT NOT NULL) WITHOUT ROWID
        """,
    ],
)


@dataclass(eq=False)
class Replies(Service):
    """Keeps a route from the transaction that stores a request to the one that stores its response."""

    db: Database
    signals: SignalLog
    tracker: RequestTracker
    inbox: OperatorInbox
    channels: Mapping[str, ReplyChannel]

    def __post_init__(self) -> None:
        self.db.migrate(SCHEMA)
        self._followed: list[str] = []  # A request for each of its followers.

    async def prune(self, before: float) -> None:
        for (request,) in self.db.run("SELECT request FROM reply_routes").fetchall():
            if not self.signals.has(request):
                self.db.run("DELETE FROM reply_routes WHERE request = ?", request)
        self.db.run("DELETE FROM job_routes WHERE NOT EXISTS (SELECT 1 FROM signals WHERE thread = task)")
        for task in self.inbox.store.tasks_with_attached():
            if not self.place_of(task):
                self.inbox.store.drop_attached(task)

    def expect(self, request: Signal, to: ReplyTo) -> None:
        route = (to.channel, to.receiver, to_json(to.details), to.job)
        self.db.run("REPLACE INTO reply_routes VALUES (?, ?, ?, ?, ?)", request.id, *route)
        if to.job:
            self.db.run("REPLACE INTO job_routes VALUES (?, ?, ?, ?, ?)", request.thread, *route)

    def expect_again(self, request: Signal) -> None:
        """Route a request that was sent again: a job's as before, and the operator's own to the inbox."""
        route = self.db.row("SELECT * FROM job_routes WHERE task = ?", request.thread)
        if request.principal == OPERATOR:
            self.expect(request, _TO_INBOX)
        elif request.principal == PRIME and route:
            self.expect(request, _reply_to(route))

    def redirect(self, request: Signal, to: ReplyTo) -> None:
        """Send the response of an open request to `to`, unless it goes to a chat or DM already, or is a job's."""
        is_open = request.principal in (OPERATOR, PRIME) and self.signals.requests.awaits_response(request.id)
        if is_open and self.route_of(request.id) in (None, _TO_INBOX):
            self.expect(request, to)

    @contextmanager
    def following(self, request: Signal) -> Iterator[None]:
        """Pass over a request's route to the inbox while someone follows it. The route stays, as Prime may end."""
        self._followed.append(request.id)
        try:
            yield
        finally:
            self._followed.remove(request.id)

    def place_of(self, thread: str) -> ReplyTo | None:
        """Say where an open task was asked for, or where its job delivers. A terminal is no such place."""
        sql = "SELECT reply_routes.* FROM reply_routes JOIN signals ON id = request WHERE thread = ? ORDER BY seq DESC"
        return next((_reply_to(route) for route in self.db.rows(sql, thread) if self._applies(route)), None)

    def route_of(self, request: str) -> ReplyTo | None:
        route = self.db.row("SELECT * FROM reply_routes WHERE request = ?", request)
        return _reply_to(route) if route else None

    def is_due(self, request: Signal) -> bool:
        return bool(self.db.value("SELECT 1 FROM reply_routes WHERE request = ?", request.id))

    def deliver(self, request: Signal, response: Signal) -> None:
        """Put a response where its request's route leads, if it has one. A job's goes by way of the inbox."""
        route = self.db.row("DELETE FROM reply_routes WHERE request = ? RETURNING *", request.id)
        if route and self._applies(route):
            to, result = _reply_to(route), self.tracker.result_of(request, response)
            is_local = not isinstance(result, ZooError) and not peer_of(request.to)
            files = self.inbox.store.detach(response.data["run"]) if is_local and "run" in response.data else []
            if not to.job and to.channel != INBOX:
                if isinstance(result, ZooError) and response.data.get("outcome") == "cancelled":
                    result = TaskCancelled(f"This was cancelled. To ask again: retry {short(request.thread)}")
                self.channels[to.channel].reply(to, result, files)
            elif response.data.get("outcome") != "cancelled":
                self.inbox.take_result(request, to, result, files)

    def tell(self, signal: Signal) -> None:
        """Put a signal for the operator into the inbox, with a copy for the place of its task."""
        self.inbox.take_signal(signal, self.place_of(signal.thread))

    def close_question(self, question: Signal, response: Signal) -> None:
        """Note that a question has its response. One that has only expired stays unread."""
        self.inbox.store.close_question(question.id, is_read=response.data.get("outcome") != "expired")

    def forget(self, channel: str, receiver: str) -> list[str]:
        """Drop a receiver's routes, and give the ids of their requests."""
        sql = "DELETE FROM reply_routes WHERE channel = ? AND receiver = ? RETURNING request"
        return [row["request"] for row in self.db.rows(sql, channel, receiver)]

    def _applies(self, route: Row) -> bool:
        return route["request"] not in self._followed or _reply_to(route) != _TO_INBOX


def _reply_to(route: Row) -> ReplyTo:
    return ReplyTo(route["channel"], route["receiver"], json.loads(route["details"]), route["job"])
