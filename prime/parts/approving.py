"""Carries out the calls that the operator approves, and tells the soul what came of them."""

import asyncio
from typing import TYPE_CHECKING, Any

from bridges.declare import Run
from bus.database import Row
from bus.signal import PRIME, Signal
from identities.errors import ZooError
from identities.text import to_json
from prime.part import Part, control
from prime.parts.fleet import Fleet
from prime.parts.post import Post

if TYPE_CHECKING:
    from prime.zoo import Zoo


class Approving(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        self._cut_short = zoo.approvals.in_state("running")

    async def serve(self) -> None:
        while self._cut_short:
            approval = self._cut_short.pop()
            text = f"Prime ended during approved call {approval['id']}, so its outcome is unknown. It is not repeated."
            self._finish(approval, "running", "unknown", text)
            self.zoo.alerts.hold(f"unknown:{approval['id']}", text, soul=approval["soul"], seconds=86400)

    def describe(self, status: dict[str, Any]) -> None:
        status["approvals"] = self.zoo.approvals.count_pending()

    @control
    async def approve(self, id: int) -> Row:
        self.zoo.part(Fleet).require_unpaused(self.zoo.approvals.get(id)["soul"])
        approval = self.zoo.approvals.move(id, "pending", "running")
        self._audit(approval, "approved")
        # The call belongs to Prime from here on: an operator who hangs up does not cut it in half.
        return await asyncio.shield(self.zoo.tasks.create_task(self._carry_out(approval)))

    @control
    async def deny(self, id: int, reason: str = "") -> Row:
        approval = self.zoo.approvals.get(id)
        denied = self._finish(approval, "pending", "denied", f"The operator denied this call. {reason}".strip())
        self._audit(approval, "refused")
        return denied

    async def _carry_out(self, approval: Row) -> Row:
        await self.zoo.db.synced()  # On the disk as running before it runs, so it can never run twice.
        run = Run(approval["run"], approval["soul"], approval["thread"], approval["hops"], approval["origin"])
        try:
            result = await self.zoo.gate.call(
                run, approval["cap"], approval["method"], approval["arguments"], approved=True
            )
        except ZooError as error:
            return self._finish(approval, "running", "failed", str(error))
        return self._finish(approval, "running", "done", result if isinstance(result, str) else to_json(result))

    def _finish(self, approval: Row, old: str, new: str, result: str) -> Row:
        soul, id = approval["soul"], approval["id"]
        stamps = {name: approval[name] for name in ("origin", "thread", "hops")}
        asked = Signal(f"approval-{id}", "request", soul, PRIME, 0, {}, principal=soul, **stamps)
        data = {"text": f"Approval {id} ({approval['method']}) is {new}: {result}", "approval": id, "outcome": new}
        with self.zoo.db.transaction():
            finished = self.zoo.approvals.move(id, old, new, result[:100_000])
            self.zoo.part(Post).respond(PRIME, asked, data)
        return finished

    def _audit(self, approval: Row, event: str) -> None:
        self.zoo.audit.record(
            approval["soul"], event, approval["cap"], approval["method"], f"approval {approval['id']}"
        )
