"""Briefs a soul for one turn, in one round trip: who it is, what was said, and what the fleet knows that helps."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from bridges.context import context_fact
from bridges.dataspace.space import Fact
from bridges.declare import Run
from bridges.learning.records import Json
from bridges.unasked import open_scope
from identities.errors import ZooError
from prime import conversations
from prime.learning.manifests import manifests
from prime.learning.search import MAX_QUERY_CHARS
from prime.part import Part, service
from prime.parts.lessons import Lessons
from prime.parts.memory import Remembering
from prime.parts.models import Models
from prime.parts.skills import Library
from prime.parts.space import Space
from prime.parts.turns import Turns
from prime.persona import persona, standing_orders
from prime.settings.sections.learning import Learning

if TYPE_CHECKING:
    from prime.zoo import Zoo

RECALLED = 3
MAX_FACTS = 100


@dataclass
class _Reading:
    """What the thread that reads the files needs to know, since it may not ask the stores."""

    soul: str
    topic: str
    history: list[Json]
    is_scheduled: bool
    held: set[str]
    folders: dict[str, str]
    shares: Any
    faults: list[ZooError] = field(default_factory=list)

    @contextmanager
    def forgiving(self) -> Iterator[None]:
        try:
            yield
        except ZooError as error:
            self.faults.append(error)


class Sessions(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        self._contexts: dict[str, Fact] = {}

    @service
    async def conversation(self, run: Run, untrusted: Any) -> Json:
        """Takes `topic`, which is what to search for, and `alone` for a turn outside the run's conversation."""
        zoo, asked = self.zoo, untrusted if isinstance(untrusted, dict) else {}
        rules, turns, record = zoo.settings.section(Learning), zoo.part(Turns), zoo.runs.get(run.id) or {}
        history = [] if asked.get("alone") else zoo.runs.conversation(run.soul, run.thread)
        known: Json = {
            "history": history,
            "correction": await self._correction(run, record["signal"], bool(history)),
            "facts": (await zoo.part(Space).observed_by(run.soul))[:MAX_FACTS],
            "stuck": turns.is_stuck(run.soul),
            "strict": zoo.part(Lessons).bank.strict,
            "lesson_tokens": rules.lesson_tokens,
        }
        known |= await zoo.part(Models).briefing(run.soul)
        reading = _Reading(
            soul=run.soul,
            topic=str(asked.get("topic", ""))[:MAX_QUERY_CHARS],
            history=history,
            is_scheduled=record["trigger"] == "schedule" or record["kind"] == "duty",
            held={grant.cap for grant in zoo.grants.live(run.soul)},
            folders=open_scope(zoo.grants, run.soul, "files", "file_read") or {},
            shares=open_scope(zoo.grants, run.soul, "memory", "memory_search"),
        )
        known |= await asyncio.to_thread(self._read, reading)
        for fault in reading.faults:
            zoo.alerts.hold("recall", f"A turn went ahead without its lessons or memories: {fault}", seconds=600)
        turns.briefed(run, [lesson["id"] for lesson in known["hot"] + known["related"]])
        self._contexts[run.soul] = context_fact(run, known)
        return known

    @service
    async def conversation_search(self, run: Run, untrusted: Any) -> list[dict[str, str]]:
        """Takes `query`. It reads the run's own conversation alone, which the soul was given anyway."""
        query = str(untrusted.get("query", "") if isinstance(untrusted, dict) else "")[:MAX_QUERY_CHARS]
        transcripts = conversations.in_thread(self.zoo.db, run.soul, run.thread)
        return await asyncio.to_thread(conversations.search, transcripts, query)

    async def published(self) -> list[Fact]:
        return list(self._contexts.values())

    async def _correction(self, run: Run, cause_id: str, follows_reply: bool) -> Json | None:
        lessons, cause = self.zoo.part(Lessons), self.zoo.signals.get(cause_id)
        try:
            return await lessons.hear(run, cause, follows_reply=follows_reply) if cause else None
        except ZooError as error:
            lessons.complain(ZooError(f"{error}. Give the correction of run {run.id} again, with `zoo correct`."))
            return None

    def _read(self, reading: _Reading) -> Json:
        """All that comes from files. A soul can work without its lessons, but not without its orders."""
        zoo, soul, topic, is_first = self.zoo, reading.soul, reading.topic, not reading.history
        skills = zoo.part(Library).listing(soul, reading.held)
        known: Json = {
            "persona": f"{persona(zoo.roots, soul, reading.is_scheduled)}\n\n{skills}".strip(),
            "orders": standing_orders(zoo.roots, soul),
            "manifests": manifests(zoo.folders(), reading.folders, topic) if is_first else {},
        }
        known |= {name: [] for name in ("hot", "related", "in_force", "memories")}
        with reading.forgiving():
            known |= zoo.part(Lessons).banks.for_turn(soul, topic if is_first else None, _lessons_in(reading.history))
        with reading.forgiving():
            known["memories"] = zoo.part(Remembering).recall(soul, reading.shares, topic, RECALLED, unasked=True)
        return known


def _lessons_in(history: list[Json]) -> list[str]:
    notes = (message["notes"] for message in history if isinstance(message.get("notes"), dict))
    return [key.removeprefix("lesson:") for keys in notes for key in keys if key.startswith("lesson:")][:500]
