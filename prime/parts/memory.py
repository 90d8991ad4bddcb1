"""Supplies the `memory` capability, and what a soul recalls at each turn."""

import asyncio
import itertools
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from bridges.dataspace.space import Fact
from bridges.memory import readable
from identities.errors import ZooError
from prime import conversations
from prime.learning.memories import Memories
from prime.part import Part, control
from prime.parts.lessons import Lessons

if TYPE_CHECKING:
    from prime.zoo import Zoo


class Remembering(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        self._stores: dict[str, Memories] = {}

    def supplies(self) -> Mapping[str, object]:
        return {"memories": self}

    async def save(self, soul: str, name: str, text: str) -> None:
        await asyncio.to_thread(self._store(soul).save, name, self.zoo.mask(text))

    def recall(self, soul: str, scope: Any, query: str, limit: int, *, unasked: bool = False) -> list[dict[str, str]]:
        """The best of each store that the soul may read, in turn. Blocks."""
        rankings = []
        for owner, names in readable(soul, scope).items():
            if owner in self.zoo.settings.souls:
                passages = self._store(owner).search(query, limit, names, unasked=unasked)
                rankings.append([found | {"name": f"{owner}/{found['name']}"} for found in passages])
        return list(filter(None, itertools.chain(*itertools.zip_longest(*rankings))))[:limit]

    @control
    async def memories(self, soul: str, query: str) -> list[dict[str, str]]:
        """Search as that soul would, and then in what was compacted out of its conversations."""
        name = self.zoo.settings.soul_named(soul)
        found = await asyncio.to_thread(self.recall, name, self.zoo.grants.scope(name, "memory"), query, 8)
        return found + await asyncio.to_thread(
            conversations.search, conversations.in_compacted(self.zoo.db, name), query
        )

    async def published(self) -> list[Fact]:
        return await asyncio.to_thread(lambda: [fact for soul in self.zoo.settings.fleet for fact in self._facts(soul)])

    def _facts(self, soul: str) -> list[Fact]:
        with suppress(ZooError):
            files = self._store(soul).files().items()
            return [{"kind": "memory", "soul": soul, "name": name, "version": mark} for name, mark in files]
        return []

    def _store(self, soul: str) -> Memories:
        store = self._stores.get(soul) or self._stores.setdefault(soul, Memories(self.zoo.roots.hermes_home(soul)))
        store.meaning = self.zoo.part(Lessons).meaning
        return store
