"""Counts assertions, and tells their observers. It does no I/O."""

import json
import logging
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict

from bridges.host.messages import Json
from bus.labels import NONE, Labels, joined
from zoolib.errors import Busy, Denied, ZooError
from zoolib.text import check_plain

Fact = Json
Pattern = Mapping[str, object]
Listener = Callable[[bool, Fact], None]  # Told whether the fact has come, or gone.
Scope = TypedDict("Scope", {"observe": list[Pattern], "assert": list[Pattern]}, total=False)

ANY = "*"
PRIME = "prime"
MAX_FACT_BYTES = 4096
MAX_HELD = 256  # Assertions and observations of one facet's owner.

log = logging.getLogger(__name__)


def matches(pattern: object, value: object) -> bool:
    """Test a value against a pattern.

    A table matches a table that has at least its keys, "*" matches anything, and the rest must be equal.
    """
    if isinstance(pattern, Mapping):
        return isinstance(value, dict) and all(key in value and matches(p, value[key]) for key, p in pattern.items())
    return pattern == ANY or (pattern == value and isinstance(pattern, bool) == isinstance(value, bool))


def canonical(fact: Fact) -> str:
    return json.dumps(fact, sort_keys=True, separators=(",", ":"))


@dataclass(eq=False)
class Handle:
    """An assertion or an observation. Retracting it twice is harmless."""

    retract: Callable[[], None]


class Dataspace:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._facts: dict[str, Fact] = {}
        self._labels: dict[str, Labels] = {}  # Those of each fact's first assertion. A later one adds no words.
        self._observers: dict[Handle, tuple[Callable[[Fact], bool], Listener]] = {}
        self._held: dict[Hashable, dict[Handle, Callable[[], None]]] = {}
        self._published: dict[Hashable, dict[str, Handle]] = {}

    @property
    def is_observed(self) -> bool:
        return bool(self._observers)

    def facts(self) -> list[Fact]:
        """List the facts that stand, the oldest first."""
        return list(self._facts.values())

    def labels_of(self, facts: Iterable[Fact]) -> Labels:
        """Give the labels of facts that stand, or whose going an observer is being told of."""
        return joined(self._labels[canonical(fact)] for fact in facts)

    def held_by(self, owner: Hashable) -> int:
        return len(self._held.get(owner, ()))

    def add(self, owner: Hashable, fact: Fact, labels: Labels = NONE) -> Handle:
        key = canonical(fact)
        handle = self._hold(owner, lambda: self._remove(key))
        self._counts[key] += 1
        if self._counts[key] == 1:
            self._facts[key], self._labels[key] = fact, labels
            self._tell(True, fact)
        return handle

    def observe(self, owner: Hashable, wanted: Callable[[Fact], bool], listener: Listener) -> Handle:
        """Tell `listener` of the facts that stand, and then of each first assertion and each last retraction."""
        handle: Handle = self._hold(owner, lambda: self._observers.__delitem__(handle))
        self._observers[handle] = wanted, listener
        for fact in filter(wanted, self.facts()):
            listener(True, fact)
        return handle

    def publish(
        self, owner: Hashable, facts: Iterable[Fact], label: Callable[[Fact], Labels] = lambda fact: NONE
    ) -> None:
        """Make these the owner's published facts. Observers hear only of the difference."""
        old, wanted = self._published.pop(owner, {}), {canonical(fact): fact for fact in facts}
        for key in old.keys() - wanted.keys():
            old[key].retract()
        if wanted:
            self._published[owner] = {
                key: old.get(key) or self.add(owner, fact, label(fact)) for key, fact in wanted.items()
            }

    def end(self, owner: Hashable) -> None:
        """Retract all the assertions and observations of an owner that is gone."""
        self._published.pop(owner, None)
        for handle in list(self._held.get(owner, ())):
            handle.retract()

    def _hold(self, owner: Hashable, undo: Callable[[], None]) -> Handle:
        def retract() -> None:
            if held_undo := self._held.get(owner, {}).pop(handle, None):
                if not self._held[owner]:
                    del self._held[owner]
                held_undo()

        handle = Handle(retract)
        self._held.setdefault(owner, {})[handle] = undo
        return handle

    def _remove(self, key: str) -> None:
        self._counts[key] -= 1
        if not self._counts[key]:
            del self._counts[key]
            self._tell(False, self._facts.pop(key))
            if key not in self._facts:  # An observer may have asserted it again.
                del self._labels[key]

    def _tell(self, has_come: bool, fact: Fact) -> None:
        for handle, (wanted, listener) in list(self._observers.items()):
            try:
                if handle in self._observers and wanted(fact):
                    listener(has_come, fact)
            except Exception:
                log.exception("an observer failed")


@dataclass(frozen=True)
class Facet:
    """The part of a dataspace that some patterns allow. What it asserts is stamped with its author, as `by`."""

    space: Dataspace
    author: str
    reads: Sequence[Pattern]
    writes: Sequence[Pattern]
    limits: tuple[Pattern, ...] = ()  # Each must match as well.

    def narrowed(self, pattern: Pattern) -> "Facet":
        return Facet(self.space, self.author, self.reads, self.writes, (*self.limits, pattern))

    def sees(self, fact: Fact) -> bool:
        return self._allows(self.reads, fact)

    def query(self, pattern: Pattern) -> list[Fact]:
        """List the visible facts that match a pattern, the newest first."""
        return list(filter(self.narrowed(pattern).sees, reversed(self.space.facts()))) if self.reads else []

    def stamped(self, untrusted: object) -> Fact:
        """Check that the author may assert a fact, and return it with `by` added."""
        check_plain(untrusted)
        if not isinstance(untrusted, dict) or len(canonical(untrusted)) > MAX_FACT_BYTES:
            raise ZooError(f'a fact is an object of up to {MAX_FACT_BYTES:,} bytes, such as {{"kind": "todo"}}')
        if not self._allows(self.writes, fact := untrusted | {"by": self.author}):
            raise Denied(f"{self.author} may not assert that fact; it may assert {json.dumps(self.writes)}")
        return fact

    def add(self, owner: Hashable, untrusted: object, labels: Labels = NONE) -> Handle:
        self._require_room(owner)
        return self.space.add(owner, self.stamped(untrusted), labels)

    def observe(self, owner: Hashable, pattern: Pattern, listener: Listener) -> Handle:
        self._require_room(owner)
        return self.space.observe(owner, self.narrowed(pattern).sees, listener)

    def _allows(self, patterns: Sequence[Pattern], fact: Fact) -> bool:
        return any(matches(p, fact) for p in patterns) and all(matches(limit, fact) for limit in self.limits)

    def _require_room(self, owner: Hashable) -> None:
        if self.space.held_by(owner) >= MAX_HELD:
            raise Busy(f"{self.author} holds {MAX_HELD} assertions and observations; retract some first")
