"""The `memory` capability saves and searches a soul's notes.

The grant is `true` for a soul's own, or a list that also shares others': "sage" or "sage/reading".
"""

import asyncio
from collections.abc import Callable
from typing import Annotated, ClassVar, Protocol

from pydantic import Field, StringConstraints

from bridges.authority.unasked import Reach
from bridges.declare import Arguments, Call, Capability, MustAsk, remote, tool
from bridges.host.askers import Askers
from bridges.host.messages import Passage
from bridges.host.persona import MEMORIES
from bridges.memory.edits import Change, Edit
from bridges.memory.known import KNOWN, MAX_KNOWN_CHARS
from bridges.run import Run
from bus.labels import Labels, joined, private
from bus.signal import NAME
from zoolib.errors import Denied
from zoolib.text import cut

MAX_SAVES = 32  # In one run.
_FULL = (
    f"done, but only the first {MAX_KNOWN_CHARS:,} characters of this target are in every conversation, "
    "and it is longer: merge, shorten or remove entries"
)

Share = Annotated[str, StringConstraints(pattern=rf"^{NAME.pattern}(/[^/]{{1,100}})?$")]
MemoryScope = bool | list[str]


class MemoryHost(Protocol):
    async def save(self, run: Run, name: str, text: str) -> None: ...

    async def edit(self, run: Run, edit: Edit, allow: Callable[[list[Change]], None]) -> bool:
        """Apply all of the operations, or none, once `allow` has seen the losses. Say if the target fits a prompt."""

    def would_lose(self, soul: str, edit: Edit) -> list[Change]: ...

    def recall(self, soul: str, scope: MemoryScope | None, query: str, limit: int) -> list[Passage]:
        """Search the memories that `scope` lets this soul read. It blocks."""


class Note(Arguments):
    name: str = Field(pattern=r"^[a-z0-9][a-z0-9-]{0,47}$", description="Its subject, such as release-process")
    text: str = Field(min_length=1, max_length=2000)


class Query(Arguments):
    query: str = Field(min_length=1, max_length=500)


class Memory(Capability):
    key = "memory"
    scope = bool | list[Share]
    example = 'true, or ["sage", "scribe/releases"]'
    asks_like: ClassVar[dict[str, str]] = {"memory_edit": "memory_save"}
    plants: ClassVar[dict[str, str]] = {"memory_save": "this memory", "memory_edit": "this memory"}

    @classmethod
    def narrows(cls, scope: MemoryScope, within: MemoryScope) -> bool:
        shared = within if isinstance(within, list) else []
        wanted = scope if isinstance(scope, list) else []
        return all(share in shared or share.partition("/")[0] in shared for share in wanted)

    @classmethod
    def join(cls, scope: MemoryScope, other: MemoryScope) -> MemoryScope:
        return [share for each in (scope, other) if isinstance(each, list) for share in each] or True

    def __init__(self, memories: MemoryHost, reach: Reach, askers: Askers) -> None:
        self._host, self._reach, self._askers = memories, reach, askers

    def preview(self, run: Run, method: str, args: Arguments) -> list[str]:
        if not isinstance(args, Edit) or args.only_adds:
            return []
        run.seen.add(MEMORIES)
        return [f"{loss.name} loses: {cut(loss.old, 3000)}" for loss in self._host.would_lose(run.soul, args)]

    @tool
    async def memory_save(self, call: Call, args: Note) -> str:
        """Remember something for later conversations."""
        if call.run.count("memories") > MAX_SAVES:
            raise Denied(f"one run may save {MAX_SAVES} memories")
        await self._host.save(call.run, args.name, args.text)
        return f"saved in {args.name}"

    @remote
    async def memory_edit(self, call: Call, args: Edit) -> str:
        """Add, replace or remove entries of your own memories. It may wait for the operator if one would be lost."""
        if call.run.count("memories", len(args.operations)) > MAX_SAVES:
            raise Denied(f"one run may save {MAX_SAVES} memories")
        if not args.only_adds:
            call.run.seen.add(MEMORIES)  # An edit that finds several entries quotes them.

        def allow(losses: list[Change]) -> None:
            if losses and not call.approved:
                if not self._askers.is_operators_talk(call.run):
                    raise MustAsk("A memory would be lost, and you did not ask this soul.")
                if any(loss.name not in KNOWN for loss in losses):
                    raise MustAsk("A memory would be lost that you may have written.")

        return "done" if await self._host.edit(call.run, args, allow) else _FULL

    @tool
    async def memory_search(self, call: Call, args: Query) -> list[Passage]:
        """Search your memories, and those shared with you."""
        scope = self._reach(call, self.key, "memory_search")
        found = await asyncio.to_thread(self._host.recall, call.run.soul, scope, args.query, 8)
        call.run.seen.add(labels_of_recalled(found))
        return found


def labels_of_recalled(passages: list[Passage]) -> Labels:
    """Give the labels of memories. None is `outside`: the operator has approved each that such a conversation left."""
    return joined(private(f"the memory {passage['name']}") for passage in passages)


def readable(soul: str, scope: MemoryScope | None) -> dict[str, list[str] | None]:
    """Map each owner to the names of its memories that `soul` may read. None stands for all."""
    shares = [share.partition("/") for share in scope] if isinstance(scope, list) else []
    found: dict[str, list[str] | None] = {soul: None}
    for owner, _, _ in shares:
        names = [name.removesuffix(".md") for other, _, name in shares if other == owner]
        found.setdefault(owner, names if all(names) else None)
    return found
