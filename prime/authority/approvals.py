"""Takes the operator's decisions on waiting calls, and carries out those that are approved."""

import asyncio
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from typing import NoReturn

from bridges.authority.approvals import Approvals, run_of
from bridges.authority.audit import Audit
from bridges.authority.gate import Gate
from bridges.authority.grants import Grants
from bridges.authority.limits import Seconds
from bridges.changes.service import Changed
from bridges.changes.voiding import Voiding
from bridges.flow.capability import Trusted
from bridges.flow.service import Flow
from bridges.host.api import Config
from bridges.host.authority import Allowance, Approval
from bridges.host.events import Events
from bridges.host.messages import Json
from bridges.host.result import Closing
from bridges.host.service import Service
from bridges.host.status import Report
from bridges.nostr.post_sources import PostSources
from bridges.run import Run
from prime.authority.grants import GrantService
from prime.authority.outcomes import Outcomes
from prime.authority.verdicts import Verdicts
from prime.broker.held_replies import REPLY, edited
from prime.control.api import ApprovalApi
from prime.settings.schema import Settings
from prime.supervision.fleet import Fleet
from zoolib.aio import Bell, first
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import UsageError, ZooError
from zoolib.text import check_plain

LOOK_SECONDS = 2  # Between two looks at the pages of the posts that wait.
EDITED = "You have edited it since."
FORMERLY = "Before your edit:"


@dataclass(eq=False)
class ApprovalService(Service, ApprovalApi):
    settings: Config[Settings]
    db: Database
    clock: Clock
    tasks: asyncio.TaskGroup
    events: Events
    audit: Audit
    approvals: Approvals
    grants: Grants
    gate: Gate
    outcomes: Outcomes
    verdicts: Verdicts
    fleet: Fleet
    post_sources: PostSources
    voiding: Voiding
    flow: Flow
    grant_service: GrantService

    def __post_init__(self) -> None:
        self._cut_short = self.approvals.in_state("running")
        self._under_way: dict[int, Run] = {}  # By approval.
        self._bell = Bell()
        self.approvals.on_request = self._requested
        self.events.run_closed.listen(self._after_run)
        self.events.changed.listen(self._stop_paused_commands)
        self.voiding.changes.changed.listen(self._after_change)

    def configure(self) -> None:
        self.approvals.lifetime = self.settings().approvals.expire_hours * 3600
        self.verdicts.look_again()  # The relays may have changed.

    async def serve(self) -> None:
        while self._cut_short:
            approval = self._cut_short.pop()
            capability = self.gate.capabilities.get(approval["cap"])
            if capability and approval["method"] in capability.idempotent:
                self.tasks.create_task(self._carry_out(approval, is_repeat=True))
            else:
                self.outcomes.give_up(approval)
        await first(self._keep_expiring(), self.verdicts.follow())

    def report(self) -> Report:
        return {"approvals": self.approvals.count_pending()}

    async def approve(self, id: int, seconds: Seconds | None = None, allow: Allowance = "once") -> Approval:
        async def carry_out(steady: AsyncExitStack) -> None:
            async with steady:
                await self._carry_out(approval)

        if seconds and self._pending(id)["party"]:
            raise UsageError("--for does not let a leak pass; use --task or --trust")
        if allow != "once":
            await self._allow(self._pending(id), allow)
        async with AsyncExitStack() as stack:
            void = await stack.enter_async_context(self.voiding.steady(self._pending(id)))
            if void and self.approvals.get(id)["state"] == "pending":
                self._withdraw(id, void)
            approval = self._pending(id)
            self.fleet.require_unpaused(approval["soul"])
            if approval["cap"] == REPLY:
                return await self._send_reply(approval)
            if seconds:
                self._preapprove(approval, seconds)
            self.approvals.move(id, "pending", "running")
            self._audit(approval, "approved")
            # The call belongs to Prime from here on: an operator who hangs up does not cut it in half.
            await asyncio.shield(self.tasks.create_task(carry_out(stack.pop_all())))
        await self.verdicts.wait_for(id)
        return self.approvals.get(id)

    async def deny(self, id: int, reason: str = "") -> Approval:
        approval = self._pending(id)
        denied = self.outcomes.finish(approval, "pending", "denied", f"The operator denied this call. {reason}".strip())
        detail = f"approval {id}, by the operator"  # Under `approve`, since the soul has gone beyond no grant.
        self.audit.record(approval["soul"], "denied", "approve", approval["method"], detail, approval["run"])
        return denied

    async def edit_approval(self, id: int, arguments: Json) -> Approval:
        old = self._pending(id)
        check_plain(arguments)
        run, cap, method = run_of(old), old["cap"], old["method"]
        if cap == REPLY:
            arguments, about, party = edited(old, arguments), _as_edited(_reason_of(old)), old["party"]
        else:
            run.seen = self.flow.seen_by(run.soul, run.thread)
            grant, args = self.gate.judge.admit(run, cap, method, old["arguments"] | arguments)
            why, source = self.gate.judge.why_ask(run, grant, method, args), self.gate.capabilities[cap].provenance
            about = _as_edited(why, source(run, method, args), self._found_by_trying(run, old))
            arguments, about = args.model_dump(mode="json"), self.gate.explain(run, cap, method, args, about)
            party = self.gate.feared_party(run, grant, method, args)
        with self.db.transaction():
            self.approvals.move(id, "pending", "replaced")
            new = self.approvals.request(run, cap, method, arguments, about, party)
            self.approvals.move(id, "replaced", "replaced", f"by approval {new}")
            self._audit(old, "edited", f", replaced by approval {new}")
        if old["helper"] and old["helper"] != self.approvals.get(new)["helper"]:  # The same call was waiting already.
            self.grants.revoke(old["helper"])
        return self.approvals.get(new)

    def withdraw_for(self, request: str) -> None:
        """Withdraw the calls of a cancelled request, and stop those that are being carried out."""
        for approval in self.approvals.undecided_for([request]):
            if run := self._under_way.get(approval["id"]):
                run.abort("its task was cancelled")
            elif approval["state"] == "pending":
                self.approvals.move(approval["id"], "pending", "withdrawn", "Its task was cancelled.")
                self._audit(approval, "withdrawn", ": its task was cancelled")
                if approval["helper"]:
                    self.grants.revoke(approval["helper"])

    def _found_by_trying(self, run: Run, old: Approval) -> str:
        """Give the part of a call's reason that only trying the call has shown, and so cannot be found anew."""
        reason, (cap, method) = _reason_of(old), (old["cap"], old["method"])
        if FORMERLY in reason:
            return reason[reason.index(FORMERLY) :]
        with suppress(ZooError):  # The grant no longer covers the old arguments.
            grant, args = self.gate.judge.admit(run, cap, method, old["arguments"])
            if self.gate.judge.why_ask(run, grant, method, args):
                return ""
            reason = reason.removesuffix(self.gate.capabilities[cap].provenance(run, method, args)).strip()
        return reason and f"{FORMERLY} {reason}"

    async def _keep_expiring(self) -> None:
        while True:
            self._expire()
            due = self.approvals.next_expiry()
            await self._bell.wait(None if due is None else min(due - self.clock.now(), LOOK_SECONDS))

    def _after_run(self, closing: Closing) -> None:
        if closing.cause.type == "request":  # So that `zoo run herald` leaves no post of an unmarked page waiting.
            self._expire()

    def _stop_paused_commands(self, _: object) -> None:
        """Stop the approved commands of paused souls. Any other call is over in a moment, and is not cut in half."""
        for id, run in self._under_way.items():
            if self.approvals.get(id)["cap"] == "shell":
                try:
                    self.fleet.require_unpaused(run.soul)
                except ZooError as paused:
                    run.abort(f"it was killed, since {paused}")

    def _requested(self) -> None:
        self._bell.ring()
        self.events.changed.publish(None)

    def _pending(self, id: int) -> Approval:
        self._expire()
        approval = self.approvals.get(id)
        if approval["state"] != "pending":
            notes = {"replaced": f" {approval['result']}", "withdrawn": f": {approval['result']}"}
            raise ZooError(f"approval {id} is already {approval['state']}{notes.get(approval['state'], '')}")
        return approval

    def _expire(self) -> None:
        for approval in self.approvals.overdue():
            self.outcomes.finish(approval, "pending", "expired", "The operator did not answer in time.")
            self._audit(approval, "expired")
        for id, why in self.post_sources.withdrawn():
            self._withdraw(id, why)

    def _after_change(self, changed: Changed) -> None:
        for id, why in self.voiding.voided_by(changed):
            approval = self.approvals.get(id)
            self.flow.seen_by(approval["soul"], approval["thread"]).add(changed.run.seen.labels)  # It names a file.
            self._withdraw(id, why)

    def _withdraw(self, id: int, why: str) -> None:
        self._audit(self.outcomes.finish(self.approvals.get(id), "pending", "withdrawn", why), "withdrawn", f": {why}")

    async def _allow(self, approval: Approval, allow: Allowance) -> None:
        """Let later calls send to the party of this one: those of its task, or all of its soul's."""
        soul, party = approval["soul"], approval["party"]
        if not party:
            raise UsageError(f"approval {approval['id']} does not wait for fear of a leak; approve it plainly")
        self.fleet.require_unpaused(soul)
        if allow == "always":
            await self.grant_service.grant(soul, Trusted.key, [party], add=True)
        else:
            self.flow.allow(approval["thread"], party)
            self._audit(approval, "allowed", f": its task may send to {party}")

    def _preapprove(self, approval: Approval, seconds: float) -> None:
        cap, method = approval["cap"], approval["method"]
        grant, args = self.gate.judge.admit(run_of(approval), cap, method, approval["arguments"])
        always_asks = method in self.gate.capabilities[cap].always_ask
        if approval["helper"] or always_asks or self.gate.judge.why_ask(run_of(approval), grant, method, args):
            raise UsageError(f"this call of {method} can be approved only once; leave out --for")
        self.grants.preapprove(grant, method, self.clock.now() + seconds)

    async def _send_reply(self, approval: Approval) -> Approval:
        self._audit(approval, "approved")
        sent = self.outcomes.finish(
            approval, "pending", "done", f"The reply was sent to {approval['arguments']['to']}."
        )
        await self.db.synced()
        return sent

    async def _carry_out(self, approval: Approval, *, is_repeat: bool = False) -> Approval:
        async def call() -> object:
            await self.db.synced()  # On the disk as running before it runs, so it can never run twice.
            self.fleet.require_unpaused(run.soul)
            return await self.gate.call(run, approval["cap"], approval["method"], approval["arguments"], approved=True)

        async def stopped() -> NoReturn:
            raise ZooError(await reasons.get())

        run, reasons = run_of(approval), asyncio.Queue[str]()
        self._under_way[approval["id"]], run.abort = run, reasons.put_nowait
        run.seen = self.flow.seen_by(run.soul, run.thread)
        try:
            result = await first(call(), stopped())
        except ZooError as error:
            if is_repeat:  # The first call may have worked all the same.
                return self.outcomes.give_up(approval)
            return self.outcomes.finish(approval, "running", "failed", str(error))
        finally:
            del self._under_way[approval["id"]]
        capability = self.gate.capabilities[approval["cap"]]
        verdict, text = capability.verdict(approval["method"], result), capability.as_text(result)
        return self.outcomes.finish(approval, "running", verdict.state, text, verdict.reason)

    def _audit(self, approval: Approval, event: str, note: str = "") -> None:
        detail = f"approval {approval['id']}{note}"
        self.audit.record(approval["soul"], event, approval["cap"], approval["method"], detail, approval["run"])


def _reason_of(approval: Approval) -> str:
    return approval["provenance"].partition("\n")[0].removesuffix(f" {EDITED}")


def _as_edited(*reasons: str) -> str:
    return " ".join([*filter(None, reasons), EDITED]) if any(reasons) else ""
