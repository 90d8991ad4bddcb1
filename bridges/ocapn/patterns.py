"""Builds common objects: facets, revocable forwarders, work that ends with a link, sealers and swiss numbers."""

import asyncio
import hashlib
import secrets
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from bridges.ocapn.syrup import Symbol
from bridges.ocapn.turns import on_rollback
from bridges.ocapn.vat import Broken, Cell, Object, Promise, Ref, Vat, denial, methods


def forward(target: Ref, *message: object) -> object:
    """Pass a message on, in the same turn if possible, so that a forwarder changes neither order nor rollback."""
    return target.call(*message) if isinstance(target, Object) else target.send(*message)


def facet(target: Ref, *allowed: str) -> Object:
    """Make an object that passes on only the methods named. It neither inspects arguments nor wraps results."""

    def behaviour(method: object = None, *args: object) -> object:
        if not isinstance(method, Symbol) or method.name not in allowed:
            raise Broken(denial(f"this facet allows only: {', '.join(allowed)}"))
        return forward(target, method, *args)

    return target.vat.spawn(behaviour)


class Revocable(NamedTuple):
    forwarder: Object
    revoke: Object


def revocable(target: Ref) -> Revocable:
    """Make a forwarder that can be revoked. That stops only later calls: references that it returned stay live."""
    current: Cell[Ref | None] = Cell(target)

    def behaviour(*message: object) -> object:
        if (live := current.get()) is None:
            raise Broken(denial("this reference was revoked"))
        return forward(live, *message)

    return Revocable(target.vat.spawn(behaviour), target.vat.spawn(lambda *_: current.set(None)))


class Tethered(Ref):
    """An object whose work on a call is cancelled if the caller's link is lost."""

    def __init__(self, vat: Vat, work: Callable[..., Coroutine[Any, Any, object]]) -> None:
        self.vat, self._work = vat, work

    def deliver(self, args: tuple[Any, ...], answer: Promise | None) -> None:
        self.vat.later(self.vat.turn, self._attend, (args, answer.asker if answer else None), answer)

    async def _attend(self, args: tuple[Any, ...], asker: Ref | None) -> object:
        task = asyncio.ensure_future(self._work(*args))
        stop_watching = asker.on_sever(task.cancel) if asker else lambda: None
        try:
            return await task
        finally:
            stop_watching()


class Sealers(NamedTuple):
    seal: Object
    unseal: Object
    is_sealed: Object


def sealers(vat: Vat) -> Sealers:
    """Make a sealer and its unsealer. A sealed value is an opaque reference that only this unsealer opens."""
    contents: WeakKeyDictionary[Object, Any] = WeakKeyDictionary()

    def seal(value: object) -> Object:
        contents[box := vat.spawn(methods({}))] = value
        return box

    def is_sealed(box: object) -> bool:
        return isinstance(box, Object) and box in contents

    def unseal(box: Any) -> object:
        if not is_sealed(box):
            raise Broken(denial("that was not sealed by this sealer"))
        return contents[box]

    return Sealers(vat.spawn(seal), vat.spawn(unseal), vat.spawn(is_sealed))


class NonceRegistry:
    """Gives each object a swiss number, the secret part of a sturdyref. `locate` is the view to hand to a session."""

    def __init__(self) -> None:
        self._objects: dict[bytes, Ref] = {}  # By digest, so that the time of a look-up tells nothing.
        self._numbers: dict[Ref, bytes] = {}

    def register(self, ref: Ref) -> bytes:
        """Return an object's swiss number, which stays the same if it is registered again."""
        if ref not in self._numbers:
            swiss = self._numbers[ref] = secrets.token_bytes(32)
            self._objects[hashlib.sha256(swiss).digest()] = ref
            on_rollback(self._forget, ref)
        return self._numbers[ref]

    def locate(self, swiss: bytes) -> Ref | None:
        return self._objects.get(hashlib.sha256(swiss).digest())

    def _forget(self, ref: Ref) -> None:
        del self._objects[hashlib.sha256(self._numbers.pop(ref)).digest()]
