"""Hosts the dataspace: Prime's own facts, the souls' assertions, and the signals by which souls react to both."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

from bridges.authority.grants import Grants
from bridges.authority.unasked import open_scope
from bridges.dataspace.api import DataspaceApi
from bridges.dataspace.capability import SpaceHost
from bridges.dataspace.space import MAX_HELD, PRIME, Dataspace, Facet, Fact, Handle, Pattern, Scope, canonical, matches
from bridges.flow.service import Flow
from bridges.host.api import Config, Roster, Signals, Souls
from bridges.host.events import Events
from bridges.host.messages import Json
from bridges.host.service import Service
from bus.labels import NONE, Labels, joined
from zoolib.aio import Bell
from zoolib.clock import Clock
from zoolib.database import Database, Schema
from zoolib.errors import Busy, ZooError

LOOK_SECONDS = 1.0
LONGEST_GAP = 300.0
MAX_TOLD_BYTES = 48 << 10
_DURABLE = ("durable",)  # The owner of durable facts. A soul's name owns its other facts, so this is no string.

SCHEMA = Schema(
    "space",
    [
        "CREATE TABLE facts (fact TEXT PRIMARY KEY, author TEXT NOT NULL)",
        "ALTER TABLE facts ADD labels TEXT NOT NULL DEFAULT ''",
    ],
)


class Publisher(Protocol):
    """A source of Prime's own facts. It is asked whenever anyone looks."""

    async def published(self) -> list[Fact]: ...

    def labels_of(self, fact: Fact) -> Labels:
        """Give the labels of one of Prime's facts, if it is of this publisher's kind and quotes something."""
        return NONE


@dataclass
class _Watch:
    """A soul that observes. While changes keep coming it is told ever less often, so that no two souls can loop."""

    patterns: list[Pattern]
    label: Callable[[list[Fact]], Labels]
    news: dict[str, tuple[bool, Fact, Labels]] = field(default_factory=dict)
    told: float = -LONGEST_GAP * 4
    gap: float = LOOK_SECONDS

    def hear(self, has_come: bool, fact: Fact) -> None:
        if self.news.pop(key := canonical(fact), None) is None:  # What came and went is no news.
            self.news[key] = has_come, fact, self.label([fact])


@dataclass(eq=False)
class DataspaceService(Service, DataspaceApi, SpaceHost):
    roster: Config[Roster]
    db: Database
    clock: Clock
    events: Events
    grants: Grants
    router: Signals
    souls: Souls
    flow: Flow

    def __post_init__(self) -> None:
        self.db.migrate(SCHEMA)
        self.space, self._bell = Dataspace(), Bell()
        self._kept: dict[str, dict[str, Handle]] = {}  # By author.
        self._pids: dict[str, int | None] = {}  # The process that owns each author's passing facts.
        self.publishers: list[Publisher] = []
        self._watches: dict[str, _Watch] = {}
        for row in self.db.rows("SELECT * FROM facts"):
            handle = self.space.add(_DURABLE, json.loads(row["fact"]), Labels.load(row["labels"]))
            self._kept.setdefault(row["author"], {})[row["fact"]] = handle
        self.events.changed.listen(self._retract_for_ended)
        self.grants.listeners.append(self._bell.ring)

    def facet(self, author: str, scope: Scope | None) -> Facet:
        scope = scope or {}
        return Facet(self.space, author, scope.get("observe", []), scope.get("assert", []))

    async def observed_by(self, soul: str) -> list[Fact]:
        if self._observes(soul):
            await self.refresh()
        return self.standing_for(soul)

    def standing_for(self, soul: str) -> list[Fact]:
        """List the facts that a soul observes, with Prime's own as they were at the last look."""
        return self.facet(soul, {"observe": self._observes(soul)}).query({})

    def labels_for(self, reader: str, facts: list[Fact]) -> Labels:
        strangers = {fact["by"] for fact in facts} - {PRIME, *self.roster().souls}
        return joined([self.space.labels_of(facts), *(self.flow.words_of(reader, by) for by in sorted(strangers))])

    async def facts(self, pattern: Json | None = None) -> list[Fact]:
        await self.refresh()
        return [fact for fact in self.space.facts() if matches(pattern or {}, fact)]

    def keep(self, fact: Fact, labels: Labels, *, durable: bool) -> None:
        author, key = fact["by"], canonical(fact)
        if not durable and self.souls.pid_of(author) is None:
            raise ZooError(f"{author} has no process for that fact to end with; use fact_hold, or make it durable")
        kept = self._kept.setdefault(author, {})
        if key not in kept and len(kept) >= MAX_HELD:
            raise Busy(f"{author} asserts {MAX_HELD} facts; retract some first")
        handle = self.space.add(_DURABLE if durable else author, fact, labels)
        self.drop(fact)
        kept[key] = handle
        if durable:
            self.db.insert("facts", fact=key, author=author, labels=self.space.labels_of([fact]).dump())
        else:
            self._pids[author] = self.souls.pid_of(author)

    def drop(self, fact: Fact) -> bool:
        self.db.run("DELETE FROM facts WHERE fact = ?", key := canonical(fact))
        if handle := self._kept.get(fact["by"], {}).pop(key, None):
            handle.retract()
        return handle is not None

    def commit(self) -> None:
        self._drop_forbidden()
        self._bell.ring()

    def _drop_forbidden(self) -> None:
        """Retract each fact that its author may no longer assert."""
        for author, kept in self._kept.items():
            writes = self.facet(author, self.grants.scope(author, "dataspace")).writes
            for fact in map(json.loads, list(kept)):
                if not any(matches(pattern, fact) for pattern in writes):
                    self.drop(fact)

    async def refresh(self) -> None:
        facts = [fact for publisher in self.publishers for fact in await publisher.published()]
        self.space.publish(PRIME, [fact | {"by": PRIME} for fact in facts], self._label_own)

    def _label_own(self, fact: Fact) -> Labels:
        return joined(publisher.labels_of(fact) for publisher in self.publishers)

    def keep_fresh(self) -> None:
        self._bell.ring()

    async def serve(self) -> None:
        """Refresh Prime's facts and tell the souls that observe them. With no observer, it sleeps."""
        while True:
            self._drop_forbidden()
            if self.space.is_observed or self._observers():
                await self.refresh()
            self._rewatch(self._observers())
            for soul, watch in self._watches.items():
                if watch.news and self.clock.steady() >= watch.told + watch.gap:
                    self._tell(soul, watch)
            await self._bell.wait(LOOK_SECONDS if self.space.is_observed else None)

    def _observes(self, soul: str) -> list[Pattern]:
        scope: Scope | None = open_scope(self.grants, soul, "dataspace", "fact_query")
        return scope.get("observe", []) if scope else []

    def _observers(self) -> dict[str, list[Pattern]]:
        return {soul: patterns for soul in self.roster().fleet if (patterns := self._observes(soul))}

    def _rewatch(self, observers: dict[str, list[Pattern]]) -> None:
        for soul in [soul for soul, watch in self._watches.items() if watch.patterns != observers.get(soul)]:
            self.space.end(("watch", soul))
            del self._watches[soul]
        for soul in observers.keys() - self._watches.keys():
            watch = self._watches[soul] = _Watch(observers[soul], partial(self.labels_for, soul))
            self.facet(soul, {"observe": observers[soul]}).observe(("watch", soul), {}, watch.hear)
            watch.news.clear()  # What stands already is in its prompts, and would wake it at every start.

    def _tell(self, soul: str, watch: _Watch) -> None:
        now, room, told = self.clock.steady(), MAX_TOLD_BYTES, NONE
        added: list[Fact] = []
        removed: list[Fact] = []
        for key, (has_come, fact, labels) in list(watch.news.items()):
            if (room := room - len(key)) >= 0:
                del watch.news[key]
                if fact["by"] != soul:
                    (added if has_come else removed).append(fact)
                    told |= labels
        if added or removed:
            is_steady = now - watch.told < 2 * watch.gap + LOOK_SECONDS
            watch.gap, watch.told = min(2 * watch.gap, LONGEST_GAP) if is_steady else LOOK_SECONDS, now
            data = {"added": added, "changed": [], "removed": removed, "dataspace": True}
            self.router.announce("store_update", soul, data, labels=told)

    def _retract_for_ended(self, _: None) -> None:
        """Retract the facts of each soul whose process has ended, but for the durable ones."""
        for author in [author for author, pid in self._pids.items() if pid != self.souls.pid_of(author)]:
            del self._pids[author]
            self.space.end(author)
            durable = {row["fact"] for row in self.db.rows("SELECT fact FROM facts WHERE author = ?", author)}
            self._kept[author] = {key: handle for key, handle in self._kept[author].items() if key in durable}
