"""Briefs a soul for one turn, in one round trip: who it is, what was said, and what the fleet knows that helps."""

import asyncio
from typing import TYPE_CHECKING, Any

from bridges.context import context_fact
from bridges.dataspace.space import Fact
from bridges.declare import Run
from bridges.learning.records import Json
from identities.errors import ZooError
from prime.learning.manifests import manifests
from prime.learning.search import MAX_QUERY_CHARS
from prime.part import Part, service
from prime.parts.lessons import Lessons
from prime.parts.memory import Remembering
from prime.parts.skills import Library
from prime.parts.space import Space
from prime.parts.turns import Turns
from prime.persona import persona, standing_orders
from prime.settings.sections.learning import Learning

if TYPE_CHECKING:
    from prime.zoo import Zoo

RECALLED = 3
MAX_FACTS = 100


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
            "context_tokens": rules.context_tokens,
        }
        is_scheduled = record["trigger"] == "schedule" or record["kind"] == "duty"
        topic, faults = str(asked.get("topic", ""))[:MAX_QUERY_CHARS], list[ZooError]()
        known |= await asyncio.to_thread(self._read, run.soul, topic, history, is_scheduled, faults)
        for fault in faults:
            zoo.alerts.hold("recall", f"A turn went ahead with no lessons or memories: {fault}", seconds=600)
        turns.briefed(run, [lesson["id"] for lesson in known["hot"] + known["related"]])
        self._contexts[run.soul] = context_fact(run, known)
        return known

    async def published(self) -> list[Fact]:
        return list(self._contexts.values())

    async def _correction(self, run: Run, cause_id: str, follows_reply: bool) -> Json | None:
        lessons, cause = self.zoo.part(Lessons), self.zoo.signals.get(cause_id)
        try:
            return await lessons.hear(run.soul, cause, follows_reply=follows_reply) if cause else None
        except ZooError as error:
            lessons.complain(ZooError(f"{error}. Give the correction of run {run.id} again, with `zoo correct`."))
            return None

    def _read(self, soul: str, topic: str, history: list[Json], is_scheduled: bool, faults: list[ZooError]) -> Json:
        zoo = self.zoo
        known: Json = {
            "persona": f"{persona(zoo.roots, soul, is_scheduled)}\n\n{zoo.part(Library).listing(soul)}".strip(),
            "orders": standing_orders(zoo.roots, soul),
            "manifests": {}
            if history
            else manifests(zoo.folders(), self._free(soul, "files", "file_read") or (), topic),
        }
        known |= {name: [] for name in ("hot", "related", "in_force", "memories")}
        try:
            known |= zoo.part(Lessons).bank.for_turn(None if history else topic, _lessons_in(history))
        except ZooError as error:
            faults.append(error)
        try:
            shares = self._free(soul, "memory", "memory_search")
            known["memories"] = zoo.part(Remembering).recall(soul, shares, topic, RECALLED)
        except ZooError as error:
            faults.append(error)
        return known

    def _free(self, soul: str, cap: str, method: str) -> Any:
        """The scope of a grant, unless its use waits for the operator: a briefing must not get round that."""
        grant = self.zoo.grants.held(soul).get(cap)
        return grant.scope if grant and not grant.needs_approval(method) else None


def _lessons_in(history: list[Json]) -> list[str]:
    notes = (message["notes"] for message in history if isinstance(message.get("notes"), dict))
    return [key.removeprefix("lesson:") for keys in notes for key in keys if key.startswith("lesson:")][:500]
