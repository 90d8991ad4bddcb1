"""Changes and searches memories, for the `memory` capability, the operator and each turn's briefing."""

import asyncio
import itertools
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass

from bridges.authority.grants import Grants
from bridges.dataspace.service import Publisher
from bridges.dataspace.space import Fact
from bridges.host.api import Config, History, Roster
from bridges.host.messages import Passage
from bridges.host.paths import Roots
from bridges.host.service import Service
from bridges.learning.service import Lessons
from bridges.memory.api import ListedEntry, MemoryApi, MemoryChange
from bridges.memory.capability import MemoryHost, MemoryScope, readable
from bridges.memory.changes import ChangeLog
from bridges.memory.edits import MAX_ENTRY_CHARS, Change, Edit, Editing, Operation, entries_of, flat
from bridges.memory.known import KNOWN, fitting, known_text
from bridges.memory.store import Memories
from bridges.run import Run
from bus.labels import NONE, Labels, private
from identities.secrets import Mask
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import UsageError, ZooError

_NAME = re.compile(r"\w[\w -]{0,99}")


@dataclass(eq=False)
class MemoryService(Service, MemoryApi, MemoryHost, Publisher):
    roster: Config[Roster]
    roots: Roots
    mask: Mask
    grants: Grants
    lessons: Lessons
    runs: History
    db: Database
    clock: Clock

    def __post_init__(self) -> None:
        self._stores: dict[str, Memories] = {}
        self._log = ChangeLog(self.db)
        self._writing: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def prune(self, before: float) -> None:
        self._log.prune(before)

    async def save(self, run: Run, name: str, text: str) -> None:
        async with self._writing[run.soul]:
            changes = await asyncio.to_thread(self._store(run.soul).save, name, self.mask(text))
            self._log.record(run.soul, run.id, self.clock.now(), changes)

    async def edit(self, run: Run, edit: Edit, allow: Callable[[list[Change]], None]) -> bool:
        async with self._writing[run.soul]:
            editing = await asyncio.to_thread(self._work_out, run.soul, edit.target.upper(), edit.operations)
            allow(editing.losses)
            await self._write(run.soul, run.id, editing)
        text = editing.texts.get(edit.target.upper(), "")
        return fitting(text) == list(map(flat, entries_of(text)))

    def would_lose(self, soul: str, edit: Edit) -> list[Change]:
        return self._work_out(soul, edit.target.upper(), edit.operations).losses

    def known(self, soul: str, forgiving: Callable[[], AbstractContextManager[None]]) -> str:
        """Give what the soul is shown of its memories in every conversation with its operator. It blocks.

        Each file is read within `forgiving`, so that a bad one need not hide another.
        """
        texts = dict[str, str]()
        for name in KNOWN:
            with forgiving():
                texts |= self._store(soul).texts([name])
        return known_text(texts)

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

    async def memory_entries(self, soul: str, limit: int) -> list[ListedEntry]:
        texts = await asyncio.to_thread(self._store(self.roster().soul_named(soul)).texts)
        shown = {name: len(fitting(texts[name])) for name in KNOWN if name in texts}
        listed = (
            ListedEntry(name=name, text=entry, in_every_prompt=place < shown.get(name, 0))
            for name in dict.fromkeys([*shown, *texts])
            for place, entry in enumerate(entries_of(texts[name]))
        )
        return list(itertools.islice(listed, limit))

    async def change_memory(self, soul: str, old: str, new: str, name: str) -> list[MemoryChange]:
        soul, name = self.roster().soul_named(soul), name.removesuffix(".md")
        name = name.upper() if name.upper() in KNOWN else name
        if not _NAME.fullmatch(name):
            raise UsageError("a memory's name has up to 100 letters, digits, spaces and hyphens, such as garden")
        try:
            operation = Operation(
                action="replace" if old and new else "remove" if old else "add", content=new, old_text=old
            )
        except ValueError:
            raise UsageError(f"an entry needs words, and may have {MAX_ENTRY_CHARS:,} characters") from None
        async with self._writing[soul]:
            return await self._write(soul, None, await asyncio.to_thread(self._work_out, soul, name, [operation]))

    async def memory_changes(self, soul: str, limit: int) -> list[MemoryChange]:
        return self._log.latest(soul and self.roster().soul_named(soul), limit)

    async def undo_memory_change(self, id: int) -> list[MemoryChange]:
        made = self._log[id]
        async with self._writing[soul := self.roster().soul_named(made["soul"])]:
            editing = Editing(await asyncio.to_thread(self._store(soul).texts, [made["name"]]))
            editing.undo(Change(made["name"], made["place"], made["old"], made["new"]))
            return await self._write(soul, None, editing)

    async def published(self) -> list[Fact]:
        return await asyncio.to_thread(lambda: [fact for soul in self.roster().fleet for fact in self._facts(soul)])

    def labels_of(self, fact: Fact) -> Labels:
        return private(f"the names of the memories of {fact['soul']}") if fact["kind"] == "memory" else NONE

    def _work_out(self, soul: str, target: str, operations: list[Operation]) -> Editing:
        store = self._store(soul)
        others = store.texts() if any(operation.action != "add" for operation in operations) else {}
        editing = Editing(others | store.texts([target]))
        editing.apply(target, [each.model_copy(update={"content": self.mask(each.content)}) for each in operations])
        return editing

    async def _write(self, soul: str, run: int | None, editing: Editing) -> list[MemoryChange]:
        """Write the changed memories. The record goes first, so that no crash loses an entry for good."""
        recorded = self._log.record(soul, run, self.clock.now(), editing.changes)
        try:
            await self.db.synced()
            await asyncio.to_thread(self._store(soul).write, {c.name: editing.texts[c.name] for c in editing.changes})
        except ZooError:
            self._log.discard(recorded)
            raise
        return recorded

    def _facts(self, soul: str) -> list[Fact]:
        with suppress(ZooError):
            files = self._store(soul).files().items()
            return [{"kind": "memory", "soul": soul, "name": name, "version": mark} for name, mark in files]
        return []

    def _store(self, soul: str) -> Memories:
        store = self._stores.get(soul) or self._stores.setdefault(soul, Memories(self.roots.hermes_home(soul)))
        store.meaning = self.lessons.meaning
        return store
