"""Takes in what the hooks report of each turn: metrics, injections, violations, and the circuit breaker."""

import asyncio
import logging
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from bridges.dataspace.service import Publisher
from bridges.dataspace.space import Fact
from bridges.host.alerts import Alerts
from bridges.host.api import Config, Roster
from bridges.host.events import Events
from bridges.host.messages import Json
from bridges.host.paths import Roots
from bridges.host.result import Closing
from bridges.host.service import Service
from bridges.host.turn_report import TurnReport
from bridges.learning.api import BreakerApi
from bridges.learning.conversation_states import ConversationStates, State
from bridges.learning.ledger import Ledger
from bridges.learning.own_files import violations
from bridges.learning.records import entry
from bridges.learning.service import Lessons
from bridges.learning.settings import Learning
from bridges.run import Run
from bus.log import SignalLog
from identities.secrets import Mask
from zoolib.aio import Bell
from zoolib.clock import Clock
from zoolib.database import Database, Schema
from zoolib.errors import ZooError
from zoolib.text import one_line

MAX_UNWRITTEN = 10_000
SHORTEST_CITATION = 8
_COUNTS = {"outcome", "model_calls", "tool_calls", "tool_errors", "duration_ms"}

SCHEMA = Schema("turns", ["CREATE TABLE failed_turns (soul TEXT PRIMARY KEY, in_a_row INTEGER NOT NULL)"])

log = logging.getLogger(__name__)


@dataclass(eq=False)
class TurnReports(Service, BreakerApi, Publisher):
    settings: Config[Learning]
    roster: Config[Roster]
    roots: Roots
    db: Database
    clock: Clock
    events: Events
    alerts: Alerts
    mask: Mask
    signals: SignalLog
    lessons: Lessons

    def __post_init__(self) -> None:
        self.db.migrate(SCHEMA)
        self._conversations = ConversationStates(self.db)
        self._failures: dict[str, int] = dict(self.db.run("SELECT * FROM failed_turns"))
        self._offered: dict[int, set[str]] = {}  # By run, the lessons that its briefings held.
        self._unwritten: deque[tuple[Ledger, Json]] = deque(maxlen=MAX_UNWRITTEN)
        self._bell = Bell()
        self.events.run_closed.listen(self._close)

    def briefed(self, run: Run, lessons: list[str]) -> None:
        run.count("turns")
        self._offered.setdefault(run.id, set()).update(lessons)

    def is_stuck(self, soul: str) -> bool:
        return 0 < self.settings().breaker_failures <= self._failures.get(soul, 0)

    async def clear_breaker(self, soul: str | None = None) -> bool:
        names = list(self._failures) if soul is None else [self.roster().soul_named(soul)]
        was_stuck = any(map(self.is_stuck, names))
        for name in names:
            self._count_failures(name, 0)
        return was_stuck

    def configure(self) -> None:
        self._show_breakers()
        self._bell.ring()

    def _show_breakers(self) -> None:
        advice = "Until a turn ends well it is told to stop and report, and gets no lessons. See `zoo runs {0}`."
        stuck = filter(self.is_stuck, self.roster().fleet)
        texts = {soul: f"{soul} failed {self._failures[soul]} turns in a row. {advice.format(soul)}" for soul in stuck}
        for soul in self.roster().souls.keys() - texts.keys():
            self.alerts.clear(f"breaker:{soul}")
        for soul, text in texts.items():
            self.alerts.hold(f"breaker:{soul}", text, soul=soul)

    def violation(self, run: Run, rule: str, detail: str) -> None:
        ledger = violations(self.roots.hermes_home(run.soul), self.lessons.bank.strict)
        self._write(ledger, self._entry(run, rule=rule, detail=one_line(self.mask(detail), 600)))

    async def published(self) -> list[Fact]:
        return self._conversations.facts()

    async def prune(self, before: float) -> None:
        self._conversations.prune(before)

    async def serve(self) -> None:
        while True:
            while self._unwritten:
                try:
                    await asyncio.to_thread(self._flush)
                except ZooError as error:
                    self.lessons.complain(error)
            now, idle_seconds = self.clock.now(), self.settings().abandon_minutes * 60
            for soul, thread in self._conversations.abandon(now - idle_seconds):
                self._record("acp-metrics", entry(soul, now, session_id=thread, conversation="abandoned"))
            await self._bell.wait(min(60, idle_seconds))

    def _flush(self) -> None:
        while self._unwritten:
            ledger, record = self._unwritten.popleft()
            ledger.append(record)

    def _close(self, closing: Closing) -> None:
        run, offered = closing.run, self._offered.pop(closing.run.id, None)
        if offered is None:
            return
        is_stuck = closing.outcome == "failed"  # For a soul that crashed, hung or was stopped in mid-turn.
        unreported = TurnReport(outcome="failed" if is_stuck else "cancelled", is_stuck=is_stuck, tokens=10**9)
        for report in closing.result.turns[: run.counts["turns"]] or [unreported]:
            lessons = [id for id in report.lessons if id in offered]
            if lessons:
                self._record("bank-injection", self._entry(run, patterns=lessons))
            self._measure(run, report, len(lessons))
            self._check(run, report)
            if report.is_stuck or report.outcome == "ok":
                self._count_failures(run.soul, self._failures.get(run.soul, 0) + 1 if report.is_stuck else 0)

    def _measure(self, run: Run, report: TurnReport, lessons: int) -> None:
        is_answered = report.outcome == "ok" and not report.awaits_answer
        state: State = "handed-off" if run.counts.get("requests") else "resolved" if is_answered else "open"
        tokens = min(report.tokens, run.counts.get("tokens", 0))
        metrics = self._entry(run, **report.model_dump(include=_COUNTS), tokens=tokens, lessons=lessons)
        metrics["conversation"] = state
        self._conversations.set(run.soul, run.thread, state, self.clock.now())
        self._record("acp-metrics", metrics)
        self.events.turn_metrics.publish(metrics)

    def _check(self, run: Run, report: TurnReport) -> None:
        for warning in report.warnings[:3]:
            log.warning("%s: %s", run.soul, one_line(warning, 400))
        if report.correction_unfiled:
            self.lessons.unfiled(run.soul, "the soul does not find it there")
        addressed = [soul for soul in report.mentions if soul in self.roster().fleet and soul != run.soul]
        reached = set(self._receivers(run.soul, report.citations)) if addressed else set()
        for soul in (soul for soul in addressed if soul not in reached):
            if report.citations:
                self.violation(run, "false-citation", f"the reply addresses @{soul}, but cites no signal sent to it")
            else:
                self.violation(run, "orphan-mention", f"the reply addresses @{soul} with no [inbox:ID]")

    def _receivers(self, soul: str, citations: list[str]) -> Iterator[str]:
        """Yield the receiver of each cited signal that this soul sent. A citation is an id, or its start."""
        for cited in (cited for cited in citations if len(cited) >= SHORTEST_CITATION):
            if (signal := self.signals.starting_with(cited)) and signal.principal == soul:
                yield signal.to

    def _count_failures(self, soul: str, in_a_row: int) -> None:
        if in_a_row != self._failures.get(soul, 0):
            self._failures[soul] = in_a_row
            self.db.run("REPLACE INTO failed_turns VALUES (?, ?)", soul, in_a_row)
            self._show_breakers()

    def _entry(self, run: Run, **fields: object) -> Json:
        return entry(run.soul, self.clock.now(), session_id=run.thread, run=run.id, **fields)

    def _record(self, kind: str, record: Json) -> None:
        self._write(self.lessons.bank.ledgers[kind], record)

    def _write(self, ledger: Ledger, record: Json) -> None:
        self._unwritten.append((ledger, record))
        self._bell.ring()
