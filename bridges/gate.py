"""The gate that every use of a capability passes: grant, arguments, approval, audit, and only then the effect."""

import asyncio
import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from pydantic import BaseModel

from bridges.approvals import Approvals
from bridges.audit import Audit
from bridges.declare import Bridge, Call, Capability, Method, Run
from bridges.grants import Grant, Grants
from bus.signal import Signal
from identities.errors import Busy, Denied, ZooError, error_of
from identities.secrets import Mask
from identities.text import to_json

BRIDGE = Bridge(1, "tool-as-cap", "each tool is a method of a held reference", "R", +1)
MAX_SAME_FAILURE = 3
MAX_FAILURES = 200  # In one run, so that a hostile soul cannot fill the disk with its own denials.


@dataclass(frozen=True)
class _Flight:
    run: Run
    grant: Grant
    stop: asyncio.Future[ZooError]


class Gate:
    def __init__(self, grants: Grants, audit: Audit, approvals: Approvals, mask: Mask) -> None:
        self.capabilities: dict[str, Capability] = {}
        self._grants, self._audit, self._approvals, self._mask = grants, audit, approvals, mask
        self._flights: dict[asyncio.Task[object], _Flight] = {}

    def offered(self, holder: str) -> Mapping[str, Mapping[str, Method]]:
        return {cap: self.capabilities[cap].offers(grant.scope) for cap, grant in self._grants.held(holder).items()}

    async def call(
        self,
        run: Run,
        cap: str,
        name: str,
        untrusted_arguments: object,
        *,
        emit: Callable[[object], None] = lambda part: None,
        signed: Signal | None = None,
        approved: bool = False,
    ) -> Any:
        try:
            grant, method = self._look_up(run.soul, cap, name)
            call = Call(run, grant.scope, emit, signed)
            args = method.parse(untrusted_arguments)
            self.capabilities[cap].permit(call, name, args)
            if grant.needs_approval(name) and not approved:
                return self._defer(run, cap, name, args)
            self._audit.record(run.soul, "call", cap, name, _summary(args), run.id)
            return self._mask.within(await self._fly(grant, method, call, args))
        except ZooError as error:
            self.refuse(run, cap, name, error, untrusted_arguments)

    def refuse(self, run: Run, cap: str, name: str, error: ZooError, arguments: object = None) -> NoReturn:
        """Audit a failed call, count it against its run, and raise it."""
        self._note_failure(run, cap, name, arguments, error)
        raise error_of(error.kind, self._mask(str(error))) from None

    def recheck(self) -> None:
        """Stop the calls in flight whose grant has changed."""
        for flight in self._flights.values():
            if self._grants.held(flight.grant.holder).get(flight.grant.cap) != flight.grant:
                _stop(flight, Denied(f"the grant of {flight.grant.cap} was changed or revoked in mid-call"))

    async def end(self, run: Run) -> None:
        """Stop the run's calls, and wait until they have cleaned up and counted their cost."""
        effects = [effect for effect, flight in self._flights.items() if flight.run is run]
        for effect in effects:
            _stop(self._flights[effect], ZooError("the run has ended"))
        if effects:
            await asyncio.wait(effects, timeout=5)

    def _look_up(self, holder: str, cap: str, name: str) -> tuple[Grant, Method]:
        grant = self._grants.held(holder).get(cap)
        method = self.capabilities[cap].offers(grant.scope).get(name) if grant else None
        if grant is None or method is None:
            raise Denied(f"{holder} holds no capability with {name[:60]!r}; the operator can grant it in zoo.toml")
        return grant, method

    def _defer(self, run: Run, cap: str, name: str, args: BaseModel) -> dict[str, object]:
        id = self._approvals.request(run, cap, name, args.model_dump(mode="json"))
        self._audit.record(run.soul, "waiting", cap, name, f"approval {id}: {_summary(args)}", run.id)
        note = "This call waits for the operator's approval. Do not repeat it: the result will come as a signal."
        return {"status": "waiting for approval", "approval": id, "note": note}

    async def _fly(self, grant: Grant, method: Method, call: Call, args: BaseModel) -> object:
        """Carry out the call, unless its grant or its run ends first."""
        effect = asyncio.ensure_future(method.function(self.capabilities[grant.cap], call, args))
        flight = self._flights[effect] = _Flight(call.run, grant, asyncio.get_running_loop().create_future())
        try:
            either: list[asyncio.Future[Any]] = [effect, flight.stop]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not effect.done():
                raise flight.stop.result()
            return effect.result()
        finally:
            effect.cancel()
            del self._flights[effect]

    def _note_failure(self, run: Run, cap: str, name: str, arguments: object, error: ZooError) -> None:
        if isinstance(error, Busy):
            return
        if run.count("failures") > MAX_FAILURES:
            run.abort(f"stopped after {MAX_FAILURES} failed calls in one run")
            return
        event = "denied" if isinstance(error, Denied) else "failed"
        self._audit.record(run.soul, event, cap, name, str(error), run.id)
        if run.count(hashlib.sha256(ascii((name, arguments)).encode()).hexdigest()) >= MAX_SAME_FAILURE:
            run.abort(f"stopped for repeating one failing call {MAX_SAME_FAILURE} times: {name[:60]}: {error}")


def _stop(flight: _Flight, why: ZooError) -> None:
    if not flight.stop.done():
        flight.stop.set_result(why)


def _summary(args: BaseModel) -> str:
    """The arguments for the audit log, less those declared with `repr=False`."""
    return to_json(args.model_dump(mode="json", include={name for name, _ in args.__repr_args__() if name}))
