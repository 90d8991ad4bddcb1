"""The gate that every use of a capability passes: grant, arguments, approval, audit, and only then the effect."""

import hashlib
import inspect
import logging
import secrets
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn, cast

from pydantic import BaseModel

from bridges.authority.approvals import Approvals, provenance_of
from bridges.authority.audit import Audit
from bridges.authority.flights import Flights, RestsOn
from bridges.authority.grant import Grant
from bridges.authority.grants import Grants
from bridges.authority.judge import Judge
from bridges.declare import Call, Capability, Method, MustAsk, capabilities
from bridges.flow.service import Flow
from bridges.host.authority import Approval
from bridges.run import Run
from bus.signal import Signal
from identities.secrets import Mask
from zoolib.errors import Busy, Denied, ZooError, error_of
from zoolib.text import to_json

MAX_SAME_FAILURE = 3
MAX_FAILURES = 200  # In one run, so that a hostile soul cannot fill the disk with its own denials.
Watcher = Callable[[Run, str, str, str, object], None]  # Told each call's run, event, capability, method and detail.
Effect = Callable[[Call], Awaitable[object]]

log = logging.getLogger(__name__)


class _MustAskMidway(MustAsk):
    """A call within another must wait, as when a download is saved. The outer one has had an effect by then."""


class Gate:
    def __init__(self, grants: Grants, audit: Audit, approvals: Approvals, mask: Mask, flow: Flow) -> None:
        self.capabilities: dict[str, Capability] = {}
        self.watchers: list[Watcher] = []
        self._grants, self._audit, self._approvals, self._mask = grants, audit, approvals, mask
        self.flow = flow
        self.judge = Judge(self.capabilities, grants, mask, flow)
        self._flights = Flights(self.capabilities)
        grants.listeners.append(self._flights.recheck)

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
            offered.setdefault(grant.cap, {}).update(self.judge.methods(grant))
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
            grant, args = self.judge.admit(run, cap, name, untrusted_arguments, signed)
            if not approved:
                why = self.judge.why_ask(run, grant, name, args, signed)
                if why or self.judge.always_asks(run, grant, name):
                    return self._defer(run, grant, name, args, why)
            self._flights.require_room(run.holder)
            self._record(run, "call", cap, name, _summary(args))
            rests_on = {grant: grant.scope}
            call = Call(
                run,
                grant.scope,
                emit,
                signed,
                partial(self.judge.scope_of, run, rests_on),
                partial(self._grants.scope, run.holder),
                approved,
                partial(self._flights.linger, run, rests_on),
            )
            if exit := self.judge.way_out(run, grant, name, args):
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
        grant, args = self.judge.admit(run, cap, name, arguments)
        if not approved and (
            (why := self.judge.why_ask(run, grant, name, args)) or self.judge.always_asks(run, grant, name)
        ):
            if not may_ask:
                raise Denied("this needs the operator's approval, and too many requests have asked for that already")
            return cast(int, self._defer(run, grant, name, args, why)["approval"])
        detail = f"by {run.helper}: {_summary(args)}" if run.helper else _summary(args)
        self._audit.record(run.soul, "call", cap, name, detail, run.id)
        if exit := self.judge.way_out(run, grant, name, args):
            self.flow.note_exit(run, exit)
        await self._fly(grant, name, Call(run, grant.scope, approved=approved), args, {grant: grant.scope}, effect)
        return None

    def explain(self, run: Run, cap: str, name: str, args: BaseModel, about: str) -> str:
        """Give the provenance of a call's approval: `about`, and what its capability shows of its effect."""
        return self._mask(provenance_of(about, self.capabilities[cap].preview(run, name, args)))

    def feared_party(self, run: Run, grant: Grant, name: str, args: BaseModel) -> str:
        """Name the party to which a call could leak, or give "" if there is none."""
        exit = self.judge.way_out(run, grant, name, args)
        return exit.party if exit and self.flow.why_hold(run, exit) else ""

    def held_for(self, run: Run, cap: str, party: str) -> Approval | None:
        """Find a call of this conversation that already waits for leave to send to a party."""
        return self._approvals.held_for(run, cap, party)

    def refuse(self, run: Run, cap: str, name: str, error: ZooError, arguments: object = None) -> NoReturn:
        """Audit a failed call, count it against its run, and raise it."""
        self._note_failure(run, cap, name, arguments, error)
        raise error_of(error.kind, self._mask(str(error))) from None

    def tell_tool_failed(self, run: Run, tool: str, why: str) -> None:
        """Pass on to the watchers a soul's word that a model's tool has failed. It is no call, so it is not audited."""
        self._tell(run, "tool_failed", "", tool, self._mask(why))

    def note_if_lacking(self, soul: str, cap: str, name: str) -> None:
        """Audit the refusal of work that needs a capability, and that is turned away before any call is made."""
        if not self._grants.live(soul, cap):
            self._audit.record(soul, "denied", cap, name, str(self.judge.lacking(soul, cap, name)))

    async def end(self, run: Run) -> None:
        """Stop the run's calls, and wait until they have cleaned up and counted their cost."""
        if run.journal:
            run.journal.close()
        await self._flights.end(run)

    def _defer(self, run: Run, grant: Grant, name: str, args: BaseModel, why: str) -> dict[str, object]:
        """Store the call for the operator's approval.

        A helper is gone before the answer comes, so its call inherits its grants, and never uses the soul's.
        """
        cap, party = grant.cap, self.feared_party(run, grant, name, args)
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
        rests_on: RestsOn,
        relayed: Effect | None = None,
    ) -> object:
        """Count a use of the grant, and carry out the call unless that grant or the run ends first."""
        work = self._carry_out(grant, self._grants.use(grant), name, call, args, relayed)
        return await self._flights.fly(call.run, rests_on, work, is_relayed=relayed is not None)

    async def _carry_out(
        self, grant: Grant, is_counted: bool, name: str, call: Call, args: BaseModel, relayed: Effect | None
    ) -> object:
        if is_counted:
            await self._grants.synced()  # A power cut must not refund the use.
        if grant.ended or (method := self.judge.methods(grant).get(name)) is None:
            raise self.judge.lacking(grant.holder, grant.cap, name)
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


def _summary(args: BaseModel) -> str:
    """Spell the arguments for the audit log, less those declared with `repr=False`."""
    return to_json(args.model_dump(mode="json", include={name for name, _ in args.__repr_args__() if name}))
