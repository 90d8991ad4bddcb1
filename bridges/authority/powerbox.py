"""The object that a soul fetches on connecting: a revocable forwarder for each capability that it holds."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from bridges.authority.gate import Gate
from bridges.declare import capabilities
from bridges.host import calling
from bridges.host.operations import LACKS, POWERS, TOOL_FAILED, HeldMethod
from bridges.ocapn.syrup import Symbol
from bridges.ocapn.vat import Broken, Ref, Vat, failure, methods
from bridges.run import Run
from zoolib.errors import Denied, ZooError

Service = Callable[[Any], Awaitable[object]]


class Powerbox:
    """Serves a soul's references: `'powers` lists what is held, `'get "cap"` gives one, and `services` adds more
    methods.

    A forwarder carries no authority of its own. It asks the gate at each call, so a revocation needs no help from the
    holder.
    """

    def __init__(
        self, vat: Vat, gate: Gate, holder: str, current_run: Callable[[], Run], services: Mapping[str, Service]
    ) -> None:
        self._vat, self._gate, self._holder, self._current_run = vat, gate, holder, current_run
        served = {**POWERS.handler(self._powers), **LACKS.handler(self._lacks), **services}
        served |= TOOL_FAILED.handler(self._tool_failed)
        self.ref = vat.spawn(methods({"get": self._get} | {name: _json(f) for name, f in served.items()}))

    async def _powers(self, _: object) -> dict[str, HeldMethod]:
        offered = self._gate.offered(self._holder)
        scopes = {cap: self._gate.holdings(self._holder, cap) for cap in offered}
        return {
            name: {"cap": cap, "schema": method.schema if method.is_tool else None, "scope": scopes[cap]}
            for cap in offered
            for name, method in offered[cap].items()
        }

    async def _lacks(self, attempt: Any) -> object:
        """Take a soul's report of a call that it holds no reference for, so that the operator sees what was tried."""
        name, arguments = (attempt.get("method"), attempt.get("arguments")) if isinstance(attempt, dict) else ("", 0)
        cap = next((key for key, cls in capabilities().items() if str(name) in cls.methods()), "none")
        cap = "mcp" if str(name).startswith("mcp__") else cap  # Its methods are not declared, but a server's.
        return await self._gate.call(self._current_run(), cap, str(name), arguments)

    async def _tool_failed(self, untrusted: object) -> None:
        match untrusted:
            case {"tool": str(tool), "why": str(why)}:
                self._gate.tell_tool_failed(self._current_run(), tool, why)

    def _get(self, cap: object) -> Ref:
        if not isinstance(cap, str) or cap not in self._gate.offered(self._holder):
            known = cap if isinstance(cap, str) and cap in capabilities() else "none"
            why = f"{self._holder} does not hold {'that capability' if known == 'none' else known}"
            with suppress(ZooError):  # So that the operator sees what was tried.
                self._gate.refuse(self._current_run(), known, "get", Denied(why), known)
            raise Broken([Symbol("denied"), why])

        async def forward(method: str, arguments: object, listener: Ref | None) -> object:
            emit = partial(calling.emit_to, listener)
            return await self._gate.call(self._current_run(), cap, method, calling.unpack(arguments), emit=emit)

        def behaviour(*message: object) -> object:
            match message:
                case (Symbol(method), arguments):
                    return calling.answer(forward(method, arguments, None))
                case (Symbol(method), arguments, Ref() as listener):
                    return calling.answer(forward(method, arguments, listener))
            raise Broken(failure("a call is a method symbol, JSON bytes, and perhaps a listener"))

        return self._vat.spawn(behaviour)


def _json(service: Service) -> Callable[[object], object]:
    async def serve(arguments: object) -> object:
        return await service(calling.unpack(arguments))

    return lambda arguments: calling.answer(serve(arguments))
