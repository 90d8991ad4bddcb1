"""Briefs a soul for one turn, in one round trip: who it is, what was said, and what the fleet knows that helps."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from bridges.authority.grants import Grants
from bridges.authority.unasked import open_scope
from bridges.changes.marks.service import Marks
from bridges.dataspace.facts import context_fact
from bridges.dataspace.service import DataspaceService, Publisher
from bridges.dataspace.space import Fact
from bridges.flow.store import FlowStore
from bridges.host.alerts import Alerts
from bridges.host.api import Config
from bridges.host.askers import Askers
from bridges.host.messages import Briefing, Correction, FromFiles, Json, Lesson, Passage
from bridges.host.operations import TurnRequest
from bridges.host.paths import Roots
from bridges.host.persona import INDEX, MEMORIES, labelled_persona, standing_orders
from bridges.learning.labels import LessonLabels
from bridges.learning.manifests import manifests, manifests_at
from bridges.learning.own_files import heard_ids
from bridges.learning.search import CANDIDATES, MAX_QUERY_CHARS
from bridges.learning.service import Lessons
from bridges.learning.turn_reports import TurnReports
from bridges.memory.capability import labels_of_recalled
from bridges.memory.known import KNOWN
from bridges.memory.service import MemoryService
from bridges.model.service import Models
from bridges.run import Run
from bridges.skills.service import SkillLibrary
from bridges.todo.store import TodoLists
from bus.labels import NONE, Labels, joined
from bus.log import SignalLog
from prime.history.attachments import Attachments
from prime.history.runs import Runs
from prime.runs.journal import journal_of
from prime.settings.schema import Settings
from zoolib.clock import Clock
from zoolib.errors import ZooError
from zoolib.wall_time import spell_time

RECALLED = 3
MAX_FACTS = 100
MAX_KEY_CHARS = 64

Mark = tuple[int, int] | None  # Changes when a file does.


@dataclass
class _Reading:
    """What the thread that reads the files needs to know, since it may not ask the stores."""

    soul: str
    topic: str
    history: list[Json]
    is_scheduled: bool
    is_for_operator: bool  # A conversation on their behalf, and no duty's judgement.
    held: set[str]
    folders: dict[str, str]
    shares: Any
    marks: list[Mark] = field(default_factory=list)  # From before the files were read.
    of_persona: Labels = NONE
    of_known: Labels = NONE
    unshared: set[str] = field(default_factory=set)  # The ids of the lessons that are the soul's alone.
    faults: list[ZooError] = field(default_factory=list)

    @contextmanager
    def forgiving(self) -> Iterator[None]:
        try:
            yield
        except ZooError as error:
            self.faults.append(error)


@dataclass(eq=False)
class Briefings(Publisher):
    settings: Config[Settings]
    roots: Roots
    files: Marks
    alerts: Alerts
    signals: SignalLog
    runs: Runs
    flow: FlowStore
    clock: Clock
    grants: Grants
    models: Models
    dataspace: DataspaceService
    lessons: Lessons
    turns: TurnReports
    skills: SkillLibrary
    memory: MemoryService
    attachments: Attachments
    todos: TodoLists
    lesson_labels: LessonLabels
    askers: Askers

    def __post_init__(self) -> None:
        self._contexts: dict[str, Fact] = {}
        self._latest: dict[str, tuple[_Reading, list[Lesson]]] = {}  # Each soul's, with its hot lessons.

    def certain_labels(self, soul: str, by_operator: bool) -> Labels:
        """Give the labels that a soul's next briefing adds whatever its topic, as far as the last one tells."""
        labels = self.dataspace.labels_for(soul, self.dataspace.standing_for(soul)[:MAX_FACTS])
        reading, hot = self._latest.get(soul, (None, []))
        if reading:
            lasting = reading.of_persona | self.lesson_labels.of(soul, hot, reading.unshared)
            lasting |= reading.of_known if by_operator else NONE
            labels |= lasting if lasting and reading.marks == self._marks(soul) else NONE
        return labels

    async def conversation(self, run: Run, untrusted: object) -> Briefing:
        """Brief the turn that a `TurnRequest` asks for."""
        asked, record = _turn_request(untrusted), self.runs[run.id]
        history = [] if asked["alone"] else self.runs.conversation(run.soul, run.thread)
        if history:
            run.seen.add(self.flow.labels(run.soul, run.thread))
        correction = await self._correction(run, record["signal"], bool(history))
        facts = (await self.dataspace.observed_by(run.soul))[:MAX_FACTS]
        run.seen.add(self.dataspace.labels_for(run.soul, facts))
        model = await self.models.briefing(run.soul)
        reading = _Reading(
            soul=run.soul,
            topic=asked["topic"],
            history=history,
            is_scheduled=record["trigger"] == "schedule" or record["kind"] == "duty",
            is_for_operator=not asked["alone"] and self.askers.is_for_operator(run),
            held={grant.cap for grant in self.grants.live(run.soul)},
            folders=open_scope(self.grants, run.soul, "files", "file_read") or {},
            shares=open_scope(self.grants, run.soul, "memory", "memory_search"),
        )
        from_files = await asyncio.to_thread(self._read, reading)
        if paths := list(from_files["manifests"]):  # Read again, now that it is known whose labels to follow.
            again = await self.files.read(run.seen, paths, partial(manifests_at, self.files.folders, paths))
            from_files["manifests"] = again
        run.seen.add(self._labels_of(reading, from_files, correction))
        self._latest[run.soul] = replace(reading, history=[]), from_files["hot"]
        briefing: Briefing = {
            "history": history,
            "times": {"0": spell_time(self.clock.now(), self.settings().zone)},
            "correction": correction,
            "facts": facts,
            "stuck": self.turns.is_stuck(run.soul),
            "strict": self.lessons.bank.strict,
            "lesson_tokens": self.settings().learning.lesson_tokens,
            "attachments": [] if asked["alone"] else self.attachments.listed(run, self.signals.get(record["signal"])),
            "todos": [] if asked["alone"] else self.todos.of(run),
            **model,
            **from_files,
        }
        for fault in reading.faults:
            self.alerts.hold("recall", f"A turn went ahead without its lessons or memories: {fault}", seconds=600)
        self.turns.briefed(run, [lesson["id"] for lesson in briefing["hot"] + briefing["related"]])
        self._contexts[run.soul] = context_fact(run, briefing)
        if key := asked.get("key"):
            journal_of(run).begin_turn(key)
            briefing["times"] = journal_of(run).times(self.clock.now(), briefing["times"]["0"])
        else:
            await self.end_turn(run, None)
        return briefing

    async def end_turn(self, run: Run, _: object) -> None:
        if run.journal:
            run.journal.end_turn()

    async def conversation_search(self, run: Run, untrusted: object) -> list[Passage]:
        """Search for `query` in the run's own conversation alone, which the soul was given anyway."""
        run.seen.add(self.flow.labels(run.soul, run.thread))
        query = str(untrusted.get("query", "") if isinstance(untrusted, dict) else "")[:MAX_QUERY_CHARS]
        return await self.runs.search_thread(run.soul, run.thread, query)

    async def published(self) -> list[Fact]:
        return list(self._contexts.values())

    async def _correction(self, run: Run, cause_id: str, follows_reply: bool) -> Correction | None:
        cause = self.signals.get(cause_id)
        try:
            correction = await self.lessons.hear(run, cause, follows_reply=follows_reply) if cause else None
        except ZooError as error:
            self.lessons.complain(ZooError(f"{error}. Give the correction of run {run.id} again, with `zoo correct`."))
            return None
        if correction:
            correction["is_filed"] = False
            with suppress(ZooError):
                filed = await asyncio.to_thread(heard_ids, self.roots.hermes_home(run.soul))
                correction["is_filed"] = correction["heard"] in filed
        return correction

    def _labels_of(self, reading: _Reading, read: FromFiles, correction: Correction | None) -> Labels:
        """Give the labels of what was read. A lesson that this very request has taught holds the task's own words."""
        taught = correction and correction["id"]
        lessons = [lesson for lesson in read["hot"] + read["related"] if lesson["id"] != taught]
        of_lessons = self.lesson_labels.of(reading.soul, lessons, reading.unshared)
        return joined([labels_of_recalled(read["memories"]), reading.of_persona, reading.of_known, of_lessons])

    def _marks(self, soul: str) -> list[Mark]:
        """Mark the files from which every briefing of a soul takes labelled text."""
        own = [self.roots.hermes_home(soul) / path for path in (INDEX, *(f"memories/{name}.md" for name in KNOWN))]
        return [_mark(path) for path in (*own, *self.lessons.banks.sources(soul))]

    def _read(self, reading: _Reading) -> FromFiles:
        """Read all that comes from files. A soul can work without its lessons, but not without its orders."""
        soul, topic, is_first = reading.soul, reading.topic, not reading.history
        skills = self.skills.listing(soul, reading.held)
        reading.marks = self._marks(soul)
        persona, reading.of_persona = labelled_persona(self.roots, soul, reading.is_scheduled)
        read: FromFiles = {
            "persona": f"{persona}\n\n{skills}".strip(),
            "orders": standing_orders(self.roots, soul),
            "manifests": manifests(self.files.folders, reading.folders, topic) if is_first else {},
            "hot": [],
            "related": [],
            "in_force": [],
            "memories": [],
        }
        with reading.forgiving():
            shown = _lessons_in(reading.history)
            found, reading.unshared = self.lessons.banks.for_turn(soul, topic if is_first else None, shown)
            read = {**read, **found}
        if reading.is_for_operator:
            read["known"] = self.memory.known(soul, reading.forgiving)
            reading.of_known = MEMORIES if read["known"] else NONE
        with reading.forgiving():
            recalled = self.memory.recall(soul, reading.shares, topic, CANDIDATES, unasked=True)
            read["memories"] = [each for each in recalled if each["text"] not in read.get("known", "")][:RECALLED]
        return read


def _mark(path: Path) -> Mark:
    try:
        info = path.stat()
    except OSError:
        return None
    return info.st_ctime_ns, info.st_size


def _turn_request(untrusted: object) -> TurnRequest:
    given = untrusted if isinstance(untrusted, dict) else {}
    topic, key = str(given.get("topic", ""))[:MAX_QUERY_CHARS], str(given.get("key", ""))
    return {"topic": topic, "alone": bool(given.get("alone")), "key": key[:MAX_KEY_CHARS]}


def _lessons_in(history: list[Json]) -> list[str]:
    notes = (message["notes"] for message in history if isinstance(message.get("notes"), dict))
    return [key.removeprefix("lesson:") for keys in notes for key in keys if key.startswith("lesson:")][:500]
