"""Holds the response to a guest or a peer for the operator, if it comes from a conversation that read private data.

Its approval is the only record. So a restart loses nothing, and a cancelled task withdraws it like any other.
"""

from dataclasses import dataclass

from pydantic import ValidationError

from bridges.authority.approvals import Approvals
from bridges.authority.audit import Audit
from bridges.declare import Arguments
from bridges.exports.store import PREFIX
from bridges.flow.service import Flow
from bridges.host.authority import Approval
from bridges.host.messages import Json
from bridges.run import Run
from bus.signal import MAX_DATA_BYTES, Signal
from identities.secrets import Mask
from zoolib.errors import UsageError, ZooError
from zoolib.text import cut, one_line
from zoolib.validation import first_fault

REPLY, _METHOD = "reply", "reply_send"  # They stand where an approval names its capability and method.
_WITHHELD: Json = {"text": "failed: the operator has withheld the reply", "outcome": "failed"}
_UNASKED: Json = {"text": "failed: the reply needs the operator, who cannot be asked now", "outcome": "failed"}


class _Words(Arguments):
    """What the operator may edit."""

    text: str = ""
    error: str = ""


@dataclass(eq=False)
class HeldReplies:
    approvals: Approvals
    audit: Audit
    mask: Mask
    flow: Flow

    def release(self, request: Signal, soul: str, data: Json) -> Json | None:
        """Give the data that may go out as a request's response, or None while the operator has yet to say."""
        asker = request.principal
        if not asker.startswith(("@", PREFIX)):  # A reply on the fediverse always waits, as `fediverse_reply`.
            return data
        if approval := self.approvals.latest(REPLY, request.id):
            return _decided(approval)
        why = self.flow.why_hold_reply(soul, request.thread, asker)
        if not (why and (data["text"] or data.get("error"))):
            return data
        run = Run(data.get("run", 0), soul, request.thread, request.hops, request.origin, serves=request.id)
        shown = self.mask.within({"to": request.sender, "in_reply_to": request.id} | data)
        shown["text"] = cut(shown["text"], MAX_DATA_BYTES)  # No more fits in the response.
        shown.pop("run", None)
        about = self.mask(f"{why} It answers: {one_line(request.text, 300) or 'a request for its duty'}")
        try:
            id = self.approvals.request(run, REPLY, _METHOD, shown, about, asker)
        except ZooError:
            return _UNASKED
        self.audit.record(soul, "waiting", REPLY, _METHOD, f"approval {id}: to {request.sender}", run.id)
        return None


def edited(approval: Approval, changes: Json) -> Json:
    """Give the arguments of a held reply, with the operator's changes to its words."""
    try:
        return approval["arguments"] | _Words.model_validate(changes).model_dump(exclude_unset=True)
    except ValidationError as error:
        raise UsageError(f"only the text and the error of a reply can be edited: {first_fault(error)}") from None


def _decided(approval: Approval) -> Json | None:
    if approval["state"] == "pending":
        return None
    if approval["state"] != "done":
        return _WITHHELD
    return {name: value for name, value in approval["arguments"].items() if name != "to"} | {"run": approval["run"]}
