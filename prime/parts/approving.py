"""Carries out the calls that the operator approves, and tells the soul what came of them."""

import asyncio
import json
from typing import TYPE_CHECKING, Any

from bridges.approvals import ending_of, run_of
from bridges.declare import Verdict
from bus.database import Row
from bus.signal import PRIME, Signal
from identities.errors import UsageError, ZooError
from identities.text import check_plain, to_json
from prime.attempt import Closing
from prime.part import Part, control
from prime.parts.authority import Seconds
from prime.parts.fleet import Fleet
from prime.parts.post import Post
from prime.parts.post_sources import PostSources
from prime.settings.sections.authority import ApprovalSettings
from prime.tasks import Bell, first

if TYPE_CHECKING:
    from prime.zoo import Zoo

LOOK_SECONDS = 2  # Between two looks at the pages of the posts that wait.
VERDICT_SECONDS = 5  # How long `zoo approve` waits for a server that should answer at once.
MAX_HANDED_BACK_BYTES = 60_000  # What fits in a signal beside its text.
EDITED = "You have edited it since."


class Approving(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        self._cut_short = zoo.approvals.in_state("running")
        self._bell = Bell()
        self._deliveries = Bell()
        zoo.approvals.on_request = self._requested
        zoo.events.delivery.listen(self._deliveries.ring)
        zoo.events.run_closed.listen(self._after_run)

    def reload(self) -> None:
        self.zoo.approvals.lifetime = self.zoo.settings.section(ApprovalSettings).expire_hours * 3600
        self._deliveries.ring()  # The relays may have changed.

    async def serve(self) -> None:
        while self._cut_short:
            approval = self._cut_short.pop()
            text = f"Prime ended during approved call {approval['id']}, so its outcome is unknown. It is not repeated."
            self._finish(approval, "running", "unknown", text)
            self.zoo.alerts.hold(f"unknown:{approval['id']}", text, soul=approval["soul"], seconds=86400)
        await first(self._keep_expiring(), self._follow_deliveries())

    def describe(self, status: dict[str, Any]) -> None:
        status["approvals"] = self.zoo.approvals.count_pending()

    @control
    async def approve(self, id: int, seconds: Seconds | None = None) -> Row:
        """With `seconds`, the soul's calls of this method need no approval for so long."""
        approval = self._pending(id)
        self.zoo.part(Fleet).require_unpaused(approval["soul"])
        if seconds:
            self._preapprove(approval, seconds)
        self.zoo.approvals.move(id, "pending", "running")
        self._audit(approval, "approved")
        # The call belongs to Prime from here on: an operator who hangs up does not cut it in half.
        await asyncio.shield(self.zoo.tasks.create_task(self._carry_out(approval)))
        await self.zoo.events.until(lambda: not self._is_imminent(id), VERDICT_SECONDS)
        return self.zoo.approvals.get(id)

    @control
    async def deny(self, id: int, reason: str = "") -> Row:
        approval = self._pending(id)
        denied = self._finish(approval, "pending", "denied", f"The operator denied this call. {reason}".strip())
        self._audit(approval, "refused")
        return denied

    @control
    async def edit_approval(self, id: int, arguments: dict[str, Any]) -> Row:
        """Change some arguments. That makes a new request, so a yes to the old number can never cover them."""
        zoo, old = self.zoo, self._pending(id)
        check_plain(arguments)
        _, args = zoo.gate.admit(run_of(old), old["cap"], old["method"], old["arguments"] | arguments)
        with zoo.db.transaction():
            zoo.approvals.move(id, "pending", "replaced")
            about = old["provenance"] and f"{old['provenance'].removesuffix(f' {EDITED}')} {EDITED}"
            new = zoo.approvals.request(run_of(old), old["cap"], old["method"], args.model_dump(mode="json"), about)
            zoo.approvals.move(id, "replaced", "replaced", f"by approval {new}")
            self._audit(old, "edited", f", replaced by approval {new}")
        if old["helper"] and old["helper"] != zoo.approvals.get(new)["helper"]:  # The same call was waiting already.
            zoo.grants.revoke(old["helper"])
        return zoo.approvals.get(new)

    async def _keep_expiring(self) -> None:
        while True:
            self._expire()
            due = self.zoo.approvals.next_expiry()
            await self._bell.wait(None if due is None else min(due - self.zoo.clock.now(), LOOK_SECONDS))

    async def _follow_deliveries(self) -> None:
        """Keeps the state of each call true for as long as another server may still take it."""
        approvals = self.zoo.approvals
        while await self._deliveries.wait():
            for approval in approvals.in_state("queued") + approvals.in_state("refused"):
                old, new = approval["state"], self._verdict(approval)
                is_pruned = (old, new.state) == ("refused", "failed")  # The refusal says more.
                if (new.state, new.reason) != (old, approval["reason"]) and not is_pruned:
                    approvals.move(approval["id"], old, new.state, approval["result"], new.reason)
                    self.zoo.events.changed.publish(None)
            await asyncio.sleep(0.05)  # A relay that works through a backlog answers many times a second.

    def _verdict(self, approval: Row) -> Verdict:
        return self.zoo.gate.capabilities[approval["cap"]].verdict(approval["method"], json.loads(approval["result"]))

    def _is_imminent(self, id: int) -> bool:
        approval = self.zoo.approvals.get(id)
        if approval["state"] != "queued":
            return False
        now = self._verdict(approval)
        return now.is_imminent or (now.state, now.reason) != ("queued", approval["reason"])

    def _after_run(self, closing: Closing) -> None:
        if closing.cause.type == "request":  # So that `zoo run herald` leaves no post of an unmarked page waiting.
            self._expire()

    def _requested(self) -> None:
        self._bell.ring()
        self.zoo.events.changed.publish(None)

    def _pending(self, id: int) -> Row:
        self._expire()
        approval = self.zoo.approvals.get(id)
        if approval["state"] != "pending":
            by = f" {approval['result']}" * (approval["state"] == "replaced")
            raise ZooError(f"approval {id} is already {approval['state']}{by}")
        return approval

    def _expire(self) -> None:
        for approval in self.zoo.approvals.overdue():
            self._finish(approval, "pending", "expired", "The operator did not answer in time.")
            self._audit(approval, "expired")
        for id, why in self.zoo.part(PostSources).withdrawn():
            self._audit(self._finish(self.zoo.approvals.get(id), "pending", "withdrawn", why), "withdrawn", f": {why}")

    def _preapprove(self, approval: Row, seconds: float) -> None:
        zoo, cap, method = self.zoo, approval["cap"], approval["method"]
        grant, _ = zoo.gate.admit(run_of(approval), cap, method, approval["arguments"])
        if approval["helper"] or method in zoo.gate.capabilities[cap].always_ask:
            raise UsageError(f"this call of {method} can be approved only once; leave out --for")
        zoo.grants.preapprove(grant, method, zoo.clock.now() + seconds)

    async def _carry_out(self, approval: Row) -> Row:
        await self.zoo.db.synced()  # On the disk as running before it runs, so it can never run twice.
        run = run_of(approval)
        try:
            self.zoo.part(Fleet).require_unpaused(run.soul)
            result = await self.zoo.gate.call(
                run, approval["cap"], approval["method"], approval["arguments"], approved=True
            )
        except ZooError as error:
            return self._finish(approval, "running", "failed", str(error))
        verdict = self.zoo.gate.capabilities[approval["cap"]].verdict(approval["method"], result)
        text = result if isinstance(result, str) else to_json(result)
        return self._finish(approval, "running", verdict.state, text, verdict.reason)

    def _finish(self, approval: Row, old: str, new: str, result: str, reason: str = "") -> Row:
        soul, id = approval["soul"], approval["id"]
        stamps = {name: approval[name] for name in ("origin", "thread", "hops")}
        asked = Signal(f"approval-{id}", "request", soul, PRIME, 0, {}, principal=soul, **stamps)
        with self.zoo.db.transaction():
            finished = self.zoo.approvals.move(id, old, new, result[:100_000], reason)
            text = f"Approval {id} ({approval['method']}) {ending_of(finished)}"
            data = {"text": text, "approval": id, "outcome": new} | _handed_back(finished)
            self.zoo.part(Post).respond(PRIME, asked, data)
        if approval["helper"]:
            self.zoo.grants.revoke(approval["helper"])
        return finished

    def _audit(self, approval: Row, event: str, note: str = "") -> None:
        detail = f"approval {approval['id']}{note}"
        self.zoo.audit.record(approval["soul"], event, approval["cap"], approval["method"], detail, approval["run"])


def _handed_back(approval: Row) -> dict[str, Any]:
    """Gives the soul what it needs to offer an unsent post again, with the operator's edits, or to forget it."""
    arguments, state = approval["arguments"], approval["state"]
    if state == "withdrawn":
        return {"source": arguments["source"]}
    is_unsent = approval["method"] == "nostr_publish" and state in ("expired", "failed")
    return {"post": arguments} if is_unsent and len(to_json(arguments).encode()) <= MAX_HANDED_BACK_BYTES else {}
