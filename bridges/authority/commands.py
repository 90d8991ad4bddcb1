"""What the operator can say by DM. This is the whole list: nothing here grants, configures or reads a secret."""

import re
from typing import Literal, NamedTuple

from bridges.authority.approvals import Approvals, ending_of
from bridges.host.api import Operator, ReplyTo
from bridges.host.authority import Approval
from bridges.host.messages import RunSummary, failure_of
from bridges.host.status import Status
from bus.signal import Signal
from zoolib.errors import UsageError, ZooError
from zoolib.text import one_line, visible

HELP = """\
status
ask SOUL QUESTION
run SOUL
answer ID TEXT
approvals
approve ID
deny ID [REASON]
A DM to a soul's own npub is a question for that soul."""

FILE_OF_REPLY = "The reply names its path in the Zoo's folders."
FILE_OF_MESSAGE = "It is in the inbox: `zoo inbox --all --save DIR`."

FRESH_SECONDS = 86400
SKEW_SECONDS = 300
_ID = re.compile(r"#?([0-9]{1,15})")


class Command(NamedTuple):
    name: Literal["help", "status", "ask", "run_duty", "answer", "approvals", "approve", "deny"]
    soul: str = ""
    text: str = ""
    approval: int | None = None
    question: int | None = None
    thread: str | None = None
    request: Signal | None = None  # Once it is submitted.


def parse(untrusted_text: str) -> Command:
    """Parse a message as a command, forgiving what phones add: a capital, a leading slash, a closing full stop."""
    words = re.sub(r"(?i)^\s*(/|zoo\s+)", "", untrusted_text).split(maxsplit=2)
    heads = [word.lower().rstrip(".,:!") for word in words[:2]]
    match [*heads, *words[2:]]:
        case ["status" | "status?"]:
            return Command("status")
        case ["help" | "help?" | "?"]:
            return Command("help")
        case ["ask", soul, text]:
            return Command("ask", soul, text)
        case ["run", soul]:
            return Command("run_duty", soul)
        case ["answer", word, text] if id := _ID.fullmatch(word):
            return Command("answer", text=text, question=int(id[1]))
        case ["approvals"]:
            return Command("approvals")
        case ["approve", word] if id := _ID.fullmatch(word):
            return Command("approve", approval=int(id[1]))
        case ["deny", word, *reason] if id := _ID.fullmatch(word):
            return Command("deny", text="".join(reason), approval=int(id[1]))
    raise UsageError(f"{one_line(untrusted_text, 60)!r} is no command. These are:\n{HELP}")


def submit(command: Command, operator: Operator, reply_to: ReplyTo) -> Command:
    """Queue the request of a command that asks, answers or runs a soul, and leave any other as it is.

    Call this in the transaction that marks the message as taken, so that no crash can lose or repeat it.
    """
    if command.question is not None:
        return command._replace(request=operator.requests.answer(command.question, command.text, reply_to))
    if command.name not in ("ask", "run_duty"):
        return command
    text = command.text if command.name == "ask" else None
    return command._replace(request=operator.requests.submit(command.soul, text, command.thread, reply_to))


async def obey(command: Command, operator: Operator) -> str:
    """Carry out a command that has been through `submit`, and give the reply.

    A request's reply goes to its channel instead, so for one this gives nothing, or why the reply is late.
    """
    match command:
        case Command("answer", question=int(id), request=Signal() as answer):
            return f"{answer.to} has your answer to question {id}."
        case Command(request=Signal() as request):
            return await operator.requests.watch(request)
        case Command("status"):
            return _show_status(operator.status())
        case Command("approvals"):
            return _show_approvals(operator.pending())
        case Command("approve", approval=int(id)):
            return _show_decision(await operator.approvals.approve(id))
        case Command("deny", text=reason, approval=int(id)):
            return _show_decision(await operator.approvals.deny(id, reason))
    return HELP


def require_fresh(text: str, written: float, now: float) -> None:
    """Refuse a message that has waited long on a relay or a platform."""
    if written < now - FRESH_SECONDS:
        raise ZooError(f"{one_line(text, 80)!r} is more than a day old; send it again if it still holds")


def require_asked_before(command: Command, written: float, approvals: Approvals) -> None:
    """Refuse an old yes to a new question, since numbers are used again after a restore."""
    if command.approval is not None and approvals.get(command.approval)["asked"] > written + SKEW_SECONDS:
        raise ZooError(f"that was written before approval {command.approval} was asked for")


def show_approval(approval: Approval) -> str:
    """Describe a waiting call in full, since this is what the operator says yes to."""
    id = approval["id"]
    heading = f"Approval {id}: {approval['soul']} wants to use {approval['cap']}."
    return f"{heading}\n{visible(approval['detail'])}\nReply `approve {id}` or `deny {id}`."


def _show_approvals(pending: list[Approval]) -> str:
    more = [f"And {len(pending) - 10} more."] if len(pending) > 10 else []
    return "\n\n".join([*map(show_approval, pending[:10]), *more]) or "Nothing waits for you."


def _show_decision(approval: Approval) -> str:
    return f"Approval {approval['id']} {one_line(ending_of(approval), 1000)}"


def show_result(run: RunSummary | ZooError) -> str:
    """Describe the run that answered a request, or why none did."""
    if isinstance(run, ZooError):
        return visible(f"That failed: {run}")
    if run["outcome"] != "ok":
        return visible(f"{run['reply'] or ''}\nRun {failure_of(run)}".strip())
    return visible(run["reply"] or "") or f"Run {run['id']} of {run['soul']} ended well, with nothing to say."


def _show_status(status: Status) -> str:
    health = ("healthy" if status["healthy"] else "unhealthy") + (", and paused" if status["paused"] else "")
    souls = [f"{s['name']}: {s['state']}" + (f", {s['queued']} queued" if s["queued"] else "") for s in status["souls"]]
    alerts = [f"Alert: {alert['text']}" for alert in status["alerts"][:10]]
    waiting = [f"Waiting for approval: {status['approvals']}"] if status["approvals"] else []
    return "\n".join([f"The Zoo is {health}.", *souls, *alerts, *waiting])
