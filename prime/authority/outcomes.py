"""Closes an approval, and tells the soul what came of it."""

from dataclasses import dataclass, replace

from bridges.authority.approvals import Approvals, ending_of
from bridges.authority.grants import Grants
from bridges.host.alerts import Alerts
from bridges.host.authority import Approval, ApprovalState
from bridges.host.messages import Json
from bus.signal import PRIME, Signal
from prime.broker.held_replies import REPLY
from prime.broker.router import Router
from zoolib.database import Database
from zoolib.text import to_json

MAX_HANDED_BACK_BYTES = 60_000  # What fits in a signal beside its text.


@dataclass(eq=False)
class Outcomes:
    db: Database
    alerts: Alerts
    approvals: Approvals
    grants: Grants
    router: Router

    def finish(
        self, approval: Approval, old: ApprovalState, new: ApprovalState, result: str, reason: str = ""
    ) -> Approval:
        """Move an approval to its last state, tell its soul, and end the grants that a helper left to it."""
        soul, id = approval["soul"], approval["id"]
        asked = Signal(f"approval-{id}", "request", soul, PRIME, 0, {}, principal=soul, serves=approval["serves"])
        asked = replace(asked, origin=approval["origin"], thread=approval["thread"], hops=approval["hops"] + 1)
        with self.db.transaction():
            finished = self.approvals.move(id, old, new, result[:100_000], reason)
            text = f"Approval {id} ({approval['method']}) {ending_of(finished)}"
            data = {"text": text, "approval": id, "outcome": new} | _handed_back(finished)
            if approval["cap"] == REPLY:  # Its soul has finished, and is not told.
                self.router.settle(approval["serves"])
            elif old == "running" or new == "denied":
                self.router.pass_decision(asked, data)
            else:
                self.router.pass_lapse(asked, data)
        if approval["helper"]:
            self.grants.revoke(approval["helper"])
        return finished

    def give_up(self, approval: Approval) -> Approval:
        """Finish a call that a crash has cut, and alert the operator that its outcome is unknown."""
        text = f"Prime ended during approved call {approval['id']}, so its outcome is unknown. It is not repeated."
        finished = self.finish(approval, "running", "unknown", text)
        self.alerts.hold(f"unknown:{approval['id']}", text, soul=approval["soul"], seconds=86400)
        return finished


def _handed_back(approval: Approval) -> Json:
    """Give the soul what it needs to offer an unsent post again, with the operator's edits, or to forget it."""
    arguments, state = approval["arguments"], approval["state"]
    if state == "withdrawn" and "source" in arguments:
        return {"source": arguments["source"]}
    is_unsent = approval["method"] == "nostr_publish" and state in ("expired", "failed")
    return {"post": arguments} if is_unsent and len(to_json(arguments).encode()) <= MAX_HANDED_BACK_BYTES else {}
