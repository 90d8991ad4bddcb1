"""Follows an approved call that has returned, until another server has taken or refused what it sent."""

import asyncio
import json
from dataclasses import dataclass

from bridges.authority.approvals import Approvals
from bridges.authority.gate import Gate
from bridges.declare import Verdict
from bridges.host.authority import Approval
from bridges.host.events import Events
from zoolib.aio import Bell

VERDICT_SECONDS = 5  # How long `zoo approve` waits for a server that should answer at once.


@dataclass(eq=False)
class Verdicts:
    events: Events
    approvals: Approvals
    gate: Gate

    def __post_init__(self) -> None:
        self._deliveries = Bell()
        self.events.delivery.listen(self._deliveries.ring)

    def look_again(self) -> None:
        self._deliveries.ring()

    async def wait_for(self, id: int) -> None:
        """Wait a moment for the verdict on a call, if it is about to come."""
        await self.events.until(lambda: not self._is_imminent(id), VERDICT_SECONDS)

    async def follow(self) -> None:
        """Keep the state of each call true for as long as another server may still take it."""
        while await self._deliveries.wait():
            for approval in self.approvals.in_state("queued") + self.approvals.in_state("refused"):
                old, new = approval["state"], self._verdict(approval)
                is_pruned = (old, new.state) == ("refused", "failed")  # The refusal says more.
                if (new.state, new.reason) != (old, approval["reason"]) and not is_pruned:
                    self.approvals.move(approval["id"], old, new.state, approval["result"], new.reason)
                    self.events.changed.publish(None)
            await asyncio.sleep(0.05)  # A relay that works through a backlog answers many times a second.

    def _is_imminent(self, id: int) -> bool:
        approval = self.approvals.get(id)
        if approval["state"] != "queued":
            return False
        now = self._verdict(approval)
        return now.is_imminent or (now.state, now.reason) != ("queued", approval["reason"])

    def _verdict(self, approval: Approval) -> Verdict:
        return self.gate.capabilities[approval["cap"]].verdict(
            approval["method"], json.loads(approval["result"] or "null")
        )
