"""Answers the calls that the holder of a sturdyref makes, by passing them to the gate."""

import secrets
from collections.abc import Callable
from functools import partial

from bridges.authority.gate import Gate
from bridges.exports.store import Export
from bridges.host import calling
from bridges.ocapn.patterns import Tethered
from bridges.ocapn.syrup import Symbol
from bridges.ocapn.vat import Broken, Ref, Vat, failure
from bridges.run import Run
from zoolib.clock import Clock
from zoolib.errors import Denied, ZooError

FAILURE_SECONDS = 3600  # The gate stops auditing a run's failures at some point. For an export, a run is this long.


class ExportedObject:
    """The object behind a sturdyref. It takes `'describe`, or a method of its capability with JSON in a byte string."""

    def __init__(self, export: Export, gate: Gate, clock: Clock, check_open: Callable[[Run], None]) -> None:
        self._export, self._gate, self._clock, self._check_open = export, gate, clock, check_open

    def spawn(self, vat: Vat) -> Ref:
        return Tethered(vat, self._behaviour)

    async def _behaviour(self, *message: object) -> object:
        match message:
            case (Symbol(method),):
                return await calling.answer(self._call(method, b"{}", None))
            case (Symbol(method), bytes(arguments)):
                return await calling.answer(self._call(method, arguments, None))
            case (Symbol(method), bytes(arguments), Ref() as listener):
                return await calling.answer(self._call(method, arguments, listener))
        raise Broken(failure("a call is a method symbol, JSON in a byte string, and perhaps a listener"))

    async def _call(self, method: str, untrusted: bytes, listener: Ref | None) -> object:
        emit = partial(calling.emit_to, listener)
        grant, run = self._export.grant, self._new_run()
        try:
            if grant.state != "live":  # A later grant to the same name must not revive this reference.
                self._gate.refuse(run, grant.cap, method[:60], Denied(f"this reference is {grant.state}"))
            if method == "describe":
                return self._describe()
            self._check_open(run)
            return await self._gate.call(run, grant.cap, method, calling.unpack(untrusted), emit=emit)
        except ZooError:
            self._export.failures += 1
            raise

    def _describe(self) -> dict[str, object]:
        grant = self._export.grant
        offered = self._gate.offered(grant.holder).get(grant.cap, {})
        return {"cap": grant.cap, "scope": grant.scope, "methods": [method.schema for method in offered.values()]}

    def _new_run(self) -> Run:
        """Make the run that one call belongs to.

        An export of a soul's grant acts for that soul, as its helper would: with its key, and on its budget.
        """
        export, grant, now = self._export, self._export.grant, self._clock.now()
        if abs(now - export.counted_since) > FAILURE_SECONDS:
            export.failures, export.counted_since = 0, now
        run = Run(0, grant.root.holder, secrets.token_hex(32), counts={"failures": export.failures})
        run.helper = grant.holder if grant.parent else ""
        run.seen.add(
            self._gate.flow.words_of(run.soul, grant.holder)
        )  # So all that it writes or sends is a stranger's.
        return run
