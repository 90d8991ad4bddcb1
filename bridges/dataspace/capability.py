"""The `dataspace` capability reads and asserts facts. Its grant has the patterns to observe, and those to assert."""

import asyncio
from typing import Annotated, Any, ClassVar, Literal, Protocol

from pydantic import AfterValidator, Field

from bridges.authority.unasked import Reach
from bridges.dataspace.space import Facet, Fact, Handle, Scope, matches
from bridges.declare import Arguments, Call, Capability, Method, remote, tool
from bridges.host.messages import Json
from bus.labels import Labels
from zoolib.text import check_plain
from zoolib.validation import in_validator

MAX_FOUND = 200
_READERS = ("fact_query", "fact_observe")


class SpaceHost(Protocol):
    def facet(self, author: str, scope: Scope | None) -> Facet: ...

    async def refresh(self) -> None:
        """Bring Prime's own facts up to date."""

    def keep_fresh(self) -> None:
        """Keep Prime's own facts up to date for as long as there is an observer."""

    def labels_for(self, reader: str, facts: list[Fact]) -> Labels:
        """Give the labels that a soul gets from reading these facts."""

    def keep(self, fact: Fact, labels: Labels, *, durable: bool) -> None: ...

    def drop(self, fact: Fact) -> bool: ...


def _check_scope(scope: object) -> object:
    with in_validator():
        check_plain(scope)
    return scope


class Search(Arguments):
    pattern: Json = Field({}, description='Fields that a fact must have, such as {"kind": "skill"}')


class Named(Arguments):
    fact: Fact


class Assertion(Named):
    durable: bool = Field(False, description="Otherwise it goes when you sleep or restart")


class Observing(Capability):
    key = "dataspace"
    scope = Annotated[dict[Literal["observe", "assert"], list[Json]], AfterValidator(_check_scope)]
    default: ClassVar[Any] = {}
    example = '{observe = [{kind = "skill"}], assert = [{kind = "todo"}]}'

    @classmethod
    def narrows(cls, scope: Scope, within: Scope) -> bool:
        """Whether each pattern of `scope` is matched by one that `within` has for the same use."""
        uses: tuple[Literal["observe", "assert"], ...] = ("observe", "assert")
        return all(any(matches(wide, p) for wide in within.get(use, [])) for use in uses for p in scope.get(use, []))

    def __init__(self, space: SpaceHost, reach: Reach) -> None:
        self._host, self._reach = space, reach

    def offers(self, scope: Scope) -> dict[str, Method]:
        return {n: m for n, m in self.methods().items() if scope.get("observe" if n in _READERS else "assert")}

    def permit(self, call: Call, method: str, args: Arguments) -> None:
        if isinstance(args, Named):
            self._facet(call).stamped(args.fact)

    @tool
    async def fact_query(self, call: Call, args: Search) -> list[Fact]:
        """The newest 200 facts that match a pattern, newest first."""
        await self._host.refresh()
        found = self._view(call, "fact_query").query(args.pattern)[:MAX_FOUND]
        call.run.seen.add(self._host.labels_for(call.run.soul, found))
        return found

    @tool
    async def fact_assert(self, call: Call, args: Assertion) -> str:
        """Assert a fact, for those who observe such facts."""
        self._host.keep(self._facet(call).stamped(args.fact), call.run.seen.labels, durable=args.durable)
        return "asserted"

    @tool
    async def fact_retract(self, call: Call, args: Named) -> str:
        """Retract a fact that you asserted."""
        return "retracted" if self._host.drop(self._facet(call).stamped(args.fact)) else "you assert no such fact"

    @remote
    async def fact_observe(self, call: Call, args: Search) -> None:
        """Stream `{"added": fact}` for each match that stands or comes, and `{"removed": fact}` as each goes."""

        def tell(has_come: bool, fact: Fact) -> None:
            call.run.seen.add(self._host.labels_for(call.run.soul, [fact]))
            call.emit({"added" if has_come else "removed": fact})

        await self._host.refresh()
        self._host.keep_fresh()
        await _for_this_call(self._view(call, "fact_observe").observe(("call", call.run.holder), args.pattern, tell))

    @remote
    async def fact_hold(self, call: Call, args: Named) -> None:
        """Assert a fact for as long as this call lasts: until its link, its run or its grant ends."""
        await _for_this_call(self._facet(call).add(("call", call.run.holder), args.fact, call.run.seen.labels))

    def _view(self, call: Call, method: str) -> Facet:
        return self._host.facet(call.run.soul, self._reach(call, self.key, method))

    def _facet(self, call: Call) -> Facet:
        return self._host.facet(call.run.soul, call.scope)


async def _for_this_call(handle: Handle) -> None:
    try:
        await asyncio.Event().wait()
    finally:
        handle.retract()
