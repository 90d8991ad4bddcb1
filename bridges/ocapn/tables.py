"""Keeps a session's tables, and the counts by which each side tells the other what it no longer needs."""

import weakref
from collections import deque
from collections.abc import Callable, Sized
from typing import Generic, TypeVar

from bridges.ocapn.limits import Limits, ProtocolError
from bridges.ocapn.refs import Promise, Ref
from bridges.ocapn.syrup import Record, Symbol

R = TypeVar("R", bound=Ref)
VALUE_BYTES = 64  # About what Python spends on a small value.


def position(untrusted: object) -> int:
    if type(untrusted) is not int or not 0 <= untrusted < 2**53:
        raise ProtocolError("a position or count must be a whole number below 2^53")
    return untrusted


def check_room(table: Sized, name: str, limits: Limits) -> None:
    if len(table) >= limits.table:
        raise ProtocolError(f"more than {limits.table:,} {name}")


class Exports:
    """What the peer may name. Each is counted as it is written, so one that is still in flight stays alive."""

    def __init__(self, bootstrap: Ref, limits: Limits) -> None:
        self._limits = limits
        self._refs = {0: bootstrap}
        self._positions = {bootstrap: 0}
        self._counts: dict[int, int] = {}
        self._next = 1

    def __len__(self) -> int:
        return len(self._counts)

    def add(self, ref: Ref) -> int:
        at = self._positions.get(ref)
        if at is None:
            check_room(self, "exports are not released", self._limits)
            at, self._next = self._next, self._next + 1
            self._refs[at], self._positions[ref] = ref, at
        if at:
            self._counts[at] = self._counts.get(at, 0) + 1
        return at

    def get(self, at: int) -> Ref:
        if at not in self._refs:
            raise ProtocolError(f"export {at} does not exist")
        return self._refs[at]

    def release(self, at: int, count: int) -> None:
        if at in self._counts:
            self._counts[at] -= count
            if self._counts[at] <= 0:
                del self._counts[at], self._positions[self._refs.pop(at)]

    def clear(self) -> None:
        for table in (self._refs, self._positions, self._counts):
            table.clear()


class _Import(weakref.ref[R]):
    __slots__ = ("count", "position")
    count: int
    position: int


class Imports(Generic[R]):
    """What the peer has named to us. Each is counted as it is read, and reported once nothing here holds it."""

    def __init__(self, make: Callable[[int], R], on_garbage: Callable[[], object], limits: Limits) -> None:
        self._make, self._on_garbage, self._limits = make, on_garbage, limits
        self._entries: dict[int, _Import[R]] = {}
        self.dropped: deque[_Import[R]] = deque()  # The collector appends to this from any thread.

    def __len__(self) -> int:
        return max(0, len(self._entries) - len(self.dropped))

    def add(self, at: int) -> R:
        entry = self._entries.get(at)
        if entry is None or (ref := entry()) is None:
            check_room(self, "imports", self._limits)
            entry = self._entries[at] = _Import(ref := self._make(at), self._drop)
            entry.position, entry.count = at, 0
        entry.count += 1
        return ref

    def collect(self, most: int) -> dict[int, int]:
        """Return the positions that are no longer held, each with how often it was read."""
        counts: dict[int, int] = {}
        while self.dropped and len(counts) < most:
            entry = self.dropped.popleft()
            counts[entry.position] = counts.get(entry.position, 0) + entry.count
            if self._entries.get(entry.position) is entry:
                del self._entries[entry.position]
        return counts

    def clear(self) -> None:
        self._entries.clear()
        self.dropped.clear()

    def _drop(self, entry: _Import[R]) -> None:
        self.dropped.append(entry)
        self._on_garbage()


class Answers:
    """The peer's calls: how many are pending, which results it may still name, and the memory that both hold."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._promises: dict[int, Promise] = {}
        self._weights: dict[int, int] = {}
        self._lodged: weakref.WeakSet[Promise] = weakref.WeakSet()
        self._freed: deque[int] = deque()  # The collector appends to this from any thread.
        self.pending = self._held = 0

    def __len__(self) -> int:
        return len(self._promises)

    @property
    def held_bytes(self) -> int:
        while self._freed:
            self._held -= self._freed.popleft()
        return self._held

    def begin(self, answer: Promise, at: int | None, weight: int) -> None:
        if self.pending >= self._limits.pending_calls:
            raise ProtocolError(f"more than {self._limits.pending_calls} calls are pending")
        if at is not None:
            if at in self._promises:
                raise ProtocolError(f"answer {at} is already in use")
            check_room(self, "answers are not released", self._limits)
            self._promises[at] = answer
        self.pending += 1
        self._hold(weight)

    def finish(self, answer: Promise, at: int | None, weight: int, result: object) -> None:
        self.pending -= 1
        self._held -= weight
        if at is not None and self._promises.get(at) is answer:
            self._weights[at] = weigh(result, self._limits)
            self._hold(self._weights[at])

    def lodge(self, promise: Promise, on_excess: Callable[[str], object]) -> Promise:
        """Charge the peer for the value of a promise in a message, for as long as the promise lives."""

        def charge(ok: bool, value: object) -> None:
            weakref.finalize(promise, self._freed.append, weight := weigh(value, self._limits))
            try:
                self._hold(weight)
            except ProtocolError as error:
                on_excess(str(error))

        if promise not in self._lodged:
            self._lodged.add(promise)
            promise.listen(charge)
        return promise

    def get(self, at: int) -> Promise:
        if at not in self._promises:
            raise ProtocolError(f"answer {at} does not exist")
        return self._promises[at]

    def release(self, at: int) -> None:
        self._promises.pop(at, None)
        self._held -= self._weights.pop(at, 0)

    def clear(self) -> None:
        self._promises.clear()

    def _hold(self, weight: int) -> None:
        self._held += weight
        if self.held_bytes > self._limits.held_bytes:
            raise ProtocolError(f"pending calls and unreleased answers hold over {self._limits.held_bytes:,} bytes")


def weigh(value: object, limits: Limits) -> int:
    """Estimate the memory that a value holds, counting no more values than one message can have."""
    values, weight = [value], 0
    for item in values:
        weight += VALUE_BYTES
        if isinstance(item, bytes):
            weight += len(item)
        elif isinstance(item, (str, Symbol)):
            text = item if isinstance(item, str) else item.name
            weight += len(text) * (1 if text.isascii() else 4)  # One wide character widens them all.
        elif isinstance(item, int):
            weight += item.bit_length() // 8
        elif len(values) > limits.tokens:
            continue
        elif isinstance(item, (list, tuple, set, frozenset)):
            values += item
        elif isinstance(item, dict):
            values += (*item, *item.values())
        elif isinstance(item, Record):
            values += (item.label, *item.fields)
        elif hasattr(item, "to_record"):
            values.append(item.to_record())
    return weight
