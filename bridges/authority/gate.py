"""The gate that every use of a capability passes: grant, arguments, approval, audit, and only then the effect."""

import asyncio
import hashlib
import inspect
import logging
import secrets
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NoReturn, cast

from pydantic import BaseModel

from bridges.authority.approvals import Approvals, provenance_of
from bridges.authority.audit import Audit
from bridges.authority.grant import Grant
from bridges.authority.grants import Grants
from bridges.declare import Call, Capability, Exit, Method, MustAsk, Run, capabilities
from bridges.flow.service import Flow
from bridges.host.authority import Approval
from bus.signal import Signal
from identities.secrets import Mask
from zoolib.errors import Busy, Denied, ZooError, error_of
from zoolib.text import to_json

MAX_SAME_FAILURE = 3
MAX_FAILURES = 200  # In one run, so that a hostile soul cannot fill the disk with its own denials.
MAX_IN_FLIGHT = 64  # For each holder.
Watcher = Callable[[Run, str, str, str, object], None]  # Told each call's run, event, capability, method and detail.
Effect = Callable[[Call], Awaitable[object]]

log = logging.getLogger(__name__)


class _MustAskMidway(MustAsk):
    """A call within another must wait, as when a download is saved. The outer one has had an effect by then."""


@dataclass(frozen=True)
class _Flight:
    run: Run
    rests_on: dict[Grant, Any]  # Each grant that the call uses, with the scope that it had then.
    stop: asyncio.Future[ZooError]
    is_relayed: bool = False  # Whoever relays calls bounds their number.


class Gate:
    def __init__(self, grants: Grants, audit: Audit, approvals: Approvals, mask: Mask, flow: Flow) -> None:
        self.capabilities: dict[str, Capability] = {}
        self.watchers: list[Watcher] = []
        self._grants, self._audit, self._approvals, self._mask = grants, audit, approvals, mask
        self.flow = flow
        self._flights: dict[asyncio.Task[object], _Flight] = {}
        grants.listeners.append(self._recheck)

    def add(self, *added: Capability) -> None:
        for capability in added:
            if self.capabilities.setdefault(capability.key, capability) is not capability:
                raise ValueError(f"two capabilities are named {capability.key}")

    def add_unwired(self, **arguments: object) -> None:
        """Build each capability that has not been added, giving it the arguments that its constructor names."""
        for key, cls in capabilities().items():
            if key not in self.capabilities:
                self.add(cls(**{name: arguments[name] for name in inspect.signature(cls).parameters}))

    def offering(self, *offered: Capability) -> "Gate":
        """Make another gate with the same grants and audit log, which leads to these alone."""
        gate = Gate(self._grants, self._audit, self._approvals, self._mask, self.flow)
        gate.add(*offered)
        return gate

    def offered(self, holder: str) -> Mapping[str, Mapping[str, Method]]:
        offered: dict[str, dict[str, Method]] = {}
        for grant in self._grants.live(holder):
            offered.setdefault(grant.cap, {}).update(self._methods(grant))
        return offered

    def holdings(self, holder: str, cap: str) -> Any:
        """Give all of a holder's grants of one capability together: to show, never to decide by."""
        return self._mask.within(self._grants.scope(holder, cap))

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
        """Make a call, unless an earlier attempt at the run's turn has made it. Then it has the outcome of that one."""
        act = partial(self._call, run, cap, name, untrusted_arguments, emit, signed, approved)
        return await (run.journal.step(name, untrusted_arguments, act) if run.journal else act())

    async def _call(
        self,
        run: Run,
        cap: str,
        name: str,
        untrusted_arguments: object,
        emit: Callable[[object], None],
        signed: Signal | None,
        approved: bool,
    ) -> Any:
        try:
            grant, args = self.admit(run, cap, name, untrusted_arguments, signed)
            if not approved:
                why = self.why_ask(run, grant, name, args, signed)
                if why or self._always_asks(run, grant, name):
                    return self._defer(run, grant, name, args, why)
            if sum(f.run.holder == run.holder and not f.is_relayed for f in self._flights.values()) >= MAX_IN_FLIGHT:
                raise Busy(f"{run.holder} has {MAX_IN_FLIGHT} calls in flight")
            self._record(run, "call", cap, name, _summary(args))
            rests_on = {grant: grant.scope}
            call = Call(
                run,
                grant.scope,
                emit,
                signed,
                partial(self._scope_of, run, rests_on),
                partial(self._grants.scope, run.holder),
                approved,
                partial(self._linger, run, rests_on),
            )
            if exit := self._exit(run, grant, name, args):
                self.flow.note_exit(run, exit)
            try:
                result = self._mask.within(await self._fly(grant, name, call, args, rests_on))
            except MustAsk as reason:
                return self._defer(run, grant, name, args, str(reason))
            if exit:
                await self.flow.note_answer(run, exit, args.model_dump(mode="json"), result)
        except ZooError as error:
            self.refuse(run, cap, name, error, untrusted_arguments)
        self._tell(run, "done", cap, name, result)
        return result

    async def relay(
        self, run: Run, cap: str, name: str, arguments: object, effect: Effect, approved: bool, may_ask: bool
    ) -> int | None:
        """Pass a call that a run's program makes, with `effect` in the method's place. Give its approval if it waits.

        It is part of the command that made it, so it is no step of the turn, and its failure is the caller's to audit.
        """
        await run.seen.refresh()
        grant, args = self.admit(run, cap, name, arguments)
        if not approved and ((why := self.why_ask(run, grant, name, args)) or self._always_asks(run, grant, name)):
            if not may_ask:
                raise Denied("this needs the operator's approval, and too many requests have asked for that already")
            return cast(int, self._defer(run, grant, name, args, why)["approval"])
        detail = f"by {run.helper}: {_summary(args)}" if run.helper else _summary(args)
        self._audit.record(run.soul, "call", cap, name, detail, run.id)
        if exit := self._exit(run, grant, name, args):
            self.flow.note_exit(run, exit)
        await self._fly(grant, name, Call(run, grant.scope, approved=approved), args, {grant: grant.scope}, effect)
        return None

    def admit(
        self, run: Run, cap: str, name: str, untrusted_arguments: object, signed: Signal | None = None
    ) -> tuple[Grant, BaseModel]:
        """Give the grant that covers this call, and the arguments with every secret masked.

        Of several, one in whose scope the call need not wait is preferred. Nothing is done or counted.
        """
        grants = [grant for grant in self._grants.live(run.holder, cap) if name in self._methods(grant)]
        if not grants:
            raise self._lacking(run.holder, cap, name)
        capability, masked = self.capabilities[cap], self._mask.within(untrusted_arguments)
        forms = [untrusted_arguments] if masked == untrusted_arguments else [untrusted_arguments, masked]
        parsed = [self._methods(grants[0])[name].parse(form) for form in forms]
        refusals, covering = [], []
        for grant in sorted(grants, key=lambda grant: not grant.preapproved):
            try:
                for args in parsed:
                    capability.permit(self._trial(run, grant, signed), name, args)
                self._grants.check_rate(grant)
            except Denied as refusal:
                refusals.append(str(refusal))
            else:
                covering.append(grant)
        if not covering:
            raise Denied("; and ".join(list(dict.fromkeys(refusals))[:3]))
        args = parsed[-1]
        if len(covering) > 1:
            covering.sort(key=lambda grant: bool(self.why_ask(run, grant, name, args, signed)))
        return covering[0], args

    def would_ask(self, run: Run, cap: str, name: str, arguments: object) -> bool:
        """Whether a call would wait for the operator. It raises what `admit` does."""
        grant, args = self.admit(run, cap, name, arguments)
        return bool(self.why_ask(run, grant, name, args)) or self._always_asks(run, grant, name)

    def why_ask(self, run: Run, grant: Grant, name: str, args: BaseModel, signed: Signal | None = None) -> str:
        """Say why this admitted call waits for the operator, whatever `approve` says. Give "" if it need not."""
        capability = self.capabilities[grant.cap]
        reasons = [capability.must_ask(self._trial(run, grant, signed), name, args)]
        if run.seen.labels.outside:
            if what := capability.plants.get(name):
                reasons.append(self.flow.why_not_plant(run, what))
            if exit := self._exit(run, grant, name, args):
                reasons.append(self.flow.why_hold(run, exit))
        return " ".join(filter(None, reasons))

    def explain(self, run: Run, cap: str, name: str, args: BaseModel, about: str) -> str:
        """Give the provenance of a call's approval: `about`, and what its capability shows of its effect."""
        return self._mask(provenance_of(about, self.capabilities[cap].preview(run, name, args)))

    def held_for(self, run: Run, cap: str, party: str) -> Approval | None:
        """Find a call of this conversation that already waits for leave to send to a party."""
        return self._approvals.held_for(run, cap, party)

    def refuse(self, run: Run, cap: str, name: str, error: ZooError, arguments: object = None) -> NoReturn:
        """Audit a failed call, count it against its run, and raise it."""
        self._note_failure(run, cap, name, arguments, error)
        raise error_of(error.kind, self._mask(str(error))) from None

    def note_if_lacking(self, soul: str, cap: str, name: str) -> None:
        """Audit the refusal of work that needs a capability, and that is turned away before any call is made."""
        if not self._grants.live(soul, cap):
            self._audit.record(soul, "denied", cap, name, str(self._lacking(soul, cap, name)))

    async def end(self, run: Run) -> None:
        """Stop the run's calls, and wait until they have cleaned up and counted their cost."""
        if run.journal:
            run.journal.close()
        effects = [effect for effect, flight in self._flights.items() if flight.run is run]
        for effect in effects:
            _stop(self._flights[effect], ZooError("the run has ended"))
        if effects:
            await asyncio.wait(effects, timeout=5)

    def _linger(self, run: Run, rests_on: dict[Grant, Any], work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Start work that goes on after the current call, and is stopped for all that would stop the call."""
        caller, task = self._flights[cast(asyncio.Task[object], asyncio.current_task())], asyncio.create_task(work)
        flight = self._flights[task] = _Flight(run, rests_on, asyncio.get_running_loop().create_future())
        task.add_done_callback(self._flights.pop)
        flight.stop.add_done_callback(lambda _: task.cancel())
        if caller.stop.done():
            _stop(flight, caller.stop.result())
        return task

    def _recheck(self) -> None:
        """Stop the calls in flight whose grant has ended, or no longer covers all that it did."""
        for flight in self._flights.values():
            for grant, scope in flight.rests_on.items():
                if grant.ended or not self.capabilities[grant.cap].narrows(scope, grant.scope):
                    _stop(flight, Denied(f"the grant of {grant.cap} was {grant.ended or 'narrowed'} in mid-call"))

    def _scope_of(self, run: Run, rests_on: dict[Grant, Any], cap: str) -> Any:
        """Give what a call may use of another capability.

        Such a use passes no gate, so a grant that counts its calls or names its methods is left out.
        """
        scopes = {grant: grant.scope for grant in self._grants.live(run.holder, cap) if not grant.is_metered}
        rests_on |= scopes
        return reduce(self.capabilities[cap].join, scopes.values()) if scopes else None

    def _methods(self, grant: Grant) -> dict[str, Method]:
        offered = self.capabilities[grant.cap].offers(grant.scope)
        return {name: method for name, method in offered.items() if grant.has_method(name)}

    def _trial(self, run: Run, grant: Grant, signed: Signal | None) -> Call:
        """Make the call as a capability sees it while it is only being judged."""
        return Call(run, grant.scope, signed=signed, scope_of=partial(self._scope_of, run, {}))

    def _exit(self, run: Run, grant: Grant, name: str, args: BaseModel) -> Exit | None:
        return self.capabilities[grant.cap].way_out(self._trial(run, grant, None), name, args)

    def _always_asks(self, run: Run, grant: Grant, name: str) -> bool:
        capability = self.capabilities[grant.cap]
        if name in capability.never_ask:
            return False
        is_a_models = run.helper or (run.journal and run.journal.is_in_turn)
        names = {name, capability.asks_like.get(name, name) if is_a_models else name}
        return name in capability.always_ask or any(self._grants.needs_approval(grant, each) for each in names)

    def _lacking(self, holder: str, cap: str, name: str) -> Denied:
        fate = None if self._grants.live(holder, cap) else self._grants.fate(holder, cap)
        why = f"its grant of {cap} is {fate}" if fate else "the operator can give it with `zoo grant`"
        if not fate and cap in self.capabilities and ":" not in holder:
            why = f"the operator can give it with `zoo grant {holder} {cap}`"
        return Denied(f"{holder} holds no capability with {name[:60]!r}; {why}")

    def _defer(self, run: Run, grant: Grant, name: str, args: BaseModel, why: str) -> dict[str, object]:
        """Store the call for the operator's approval.

        A helper is gone before the answer comes, so its call inherits its grants, and never uses the soul's.
        """
        cap, exit = grant.cap, self._exit(run, grant, name, args)
        party = exit.party if exit and self.flow.why_hold(run, exit) else ""
        self.flow.seen_by(run.soul, run.thread).add(run.seen.labels)  # The approved call starts from those.
        args = self.capabilities[cap].for_approval(run, name, args)
        heir = run.helper and f"approval:{secrets.token_hex(4)}"
        about = " ".join(filter(None, [why, self.capabilities[cap].provenance(run, name, args)]))
        about = self.explain(run, cap, name, args, about)
        arguments = args.model_dump(mode="json")
        id = self._approvals.request(replace(run, helper=heir), cap, name, arguments, about, party)
        if heir and self._approvals.get(id)["helper"] == heir:
            self._grants.bequeath(run.helper, heir)
        self._record(run, "waiting", cap, name, f"approval {id}: {_summary(args)}")
        note = "This call waits for the operator's approval. Do not repeat it: the result comes after your turn ends."
        return {"status": "waiting for approval", "approval": id, "note": f"{self._mask(why)} {note}".strip()}

    async def _fly(
        self,
        grant: Grant,
        name: str,
        call: Call,
        args: BaseModel,
        rests_on: dict[Grant, Any],
        relayed: Effect | None = None,
    ) -> object:
        """Carry out the call, unless its grant or its run ends first."""
        effect = asyncio.ensure_future(self._carry_out(grant, self._grants.use(grant), name, call, args, relayed))
        stop: asyncio.Future[ZooError] = asyncio.get_running_loop().create_future()
        flight = self._flights[effect] = _Flight(call.run, rests_on, stop, relayed is not None)
        effect.add_done_callback(self._flights.pop)
        try:
            either: list[asyncio.Future[Any]] = [effect, flight.stop]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not effect.done():
                raise flight.stop.result()
            return effect.result()
        finally:
            effect.cancel()

    async def _carry_out(
        self, grant: Grant, is_counted: bool, name: str, call: Call, args: BaseModel, relayed: Effect | None
    ) -> object:
        if is_counted:
            await self._grants.synced()  # A power cut must not refund the use.
        if grant.ended or (method := self._methods(grant).get(name)) is None:
            raise self._lacking(grant.holder, grant.cap, name)
        capability = self.capabilities[grant.cap]
        if call.approved and not relayed and name in capability.relayed:
            self._grants.refund(grant)
        try:
            return await (relayed(call) if relayed else method.function(capability, call, args))
        except MustAsk as reason:
            if not isinstance(reason, _MustAskMidway):
                self._grants.refund(grant)  # Its approval will count.
            raise _MustAskMidway(str(reason)) from None
        except ZooError:
            raise
        except Exception:
            log.exception("%s failed", name)
            raise ZooError(f"{name} failed inside Prime; see `zoo logs`") from None

    def _note_failure(self, run: Run, cap: str, name: str, arguments: object, error: ZooError) -> None:
        if isinstance(error, Busy):
            return
        if run.count("failures") > MAX_FAILURES:
            run.abort(f"stopped after {MAX_FAILURES} failed calls in one run")
            return
        self._record(run, "denied" if isinstance(error, Denied) else "failed", cap, name, str(error))
        if run.count(hashlib.sha256(ascii((name, arguments)).encode()).hexdigest()) >= MAX_SAME_FAILURE:
            run.abort(f"stopped for repeating one failing call {MAX_SAME_FAILURE} times: {name[:60]}: {error}")

    def _record(self, run: Run, event: str, cap: str, name: str, detail: str) -> None:
        self._audit.record(run.soul, event, cap, name, f"by {run.helper}: {detail}" if run.helper else detail, run.id)
        self._tell(run, event, cap, name, self._mask(detail))

    def _tell(self, run: Run, event: str, cap: str, name: str, detail: object) -> None:
        for watcher in list(self.watchers):
            watcher(run, event, cap, name, detail)


def _stop(flight: _Flight, why: ZooError) -> None:
    if not flight.stop.done():
        flight.stop.set_result(why)


def _summary(args: BaseModel) -> str:
    """Spell the arguments for the audit log, less those declared with `repr=False`."""
    return to_json(args.model_dump(mode="json", include={name for name, _ in args.__repr_args__() if name}))
