"""Saves and searches memories, for the `memory` capability and for each turn's briefing."""

import asyncio
import itertools
from contextlib import suppress
from dataclasses import dataclass

from bridges.authority.grants import Grants
from bridges.dataspace.service import Publisher
from bridges.dataspace.space import Fact
from bridges.host.api import Config, History, Roster
from bridges.host.messages import Passage
from bridges.host.paths import Roots
from bridges.host.service import Service
from bridges.learning.service import Lessons
from bridges.memory.api import MemoryApi
from bridges.memory.capability import MemoryHost, MemoryScope, readable
from bridges.memory.edits import Edit
from bridges.memory.store import Memories
from bus.labels import NONE, Labels, private
from identities.secrets import Mask
from zoolib.errors import ZooError


@dataclass(eq=False)
class MemoryService(Service, MemoryApi, MemoryHost, Publisher):
    roster: Config[Roster]
    roots: Roots
    mask: Mask
    grants: Grants
    lessons: Lessons
    runs: History

    def __post_init__(self) -> None:
        self._stores: dict[str, Memories] = {}

    async def save(self, soul: str, name: str, text: str) -> None:
        await asyncio.to_thread(self._store(soul).save, name, self.mask(text))

    async def edit(self, soul: str, edit: Edit, *, is_approved: bool, is_asked: bool) -> None:
        await asyncio.to_thread(self._store(soul).edit, edit, is_approved=is_approved, is_asked=is_asked)

    def would_lose(self, soul: str, edit: Edit) -> list[tuple[str, str]]:
        return self._store(soul).would_lose(edit)

    def recall(
        self, soul: str, scope: MemoryScope | None, query: str, limit: int, *, unasked: bool = False
    ) -> list[Passage]:
        """Search each store that the soul may read, and interleave their best passages. It blocks."""
        rankings = []
        for owner, names in readable(soul, scope).items():
            if owner in self.roster().souls:
                passages = self._store(owner).search(query, limit, names, unasked=unasked)
                rankings.append([Passage(name=f"{owner}/{found['name']}", text=found["text"]) for found in passages])
        return list(filter(None, itertools.chain(*itertools.zip_longest(*rankings))))[:limit]

    async def memories(self, soul: str, query: str) -> list[Passage]:
        name = self.roster().soul_named(soul)
        found = await asyncio.to_thread(self.recall, name, self.grants.scope(name, "memory"), query, 8)
        return found + await self.runs.search_compacted(name, query)

    async def published(self) -> list[Fact]:
        return await asyncio.to_thread(lambda: [fact for soul in self.roster().fleet for fact in self._facts(soul)])

    def labels_of(self, fact: Fact) -> Labels:
        return private(f"the names of the memories of {fact['soul']}") if fact["kind"] == "memory" else NONE

    def _facts(self, soul: str) -> list[Fact]:
        with suppress(ZooError):
            files = self._store(soul).files().items()
            return [{"kind": "memory", "soul": soul, "name": name, "version": mark} for name, mark in files]
        return []

    def _store(self, soul: str) -> Memories:
        store = self._stores.get(soul) or self._stores.setdefault(soul, Memories(self.roots.hermes_home(soul)))
        store.meaning = self.lessons.meaning
        return store
