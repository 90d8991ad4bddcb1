"""What the operator can say by DM. This is the whole list: nothing here grants, configures or reads a secret."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from bridges.approvals import ending_of
from identities.errors import UsageError
from identities.text import one_line, visible
from prime.runs import failure_of

HELP = """\
status
ask SOUL QUESTION
run SOUL
approvals
approve ID
deny ID [REASON]
A DM to a soul's own npub is a question for that soul."""

_ID = re.compile(r"#?([0-9]{1,15})")


class Order(NamedTuple):
    method: str
    params: dict[str, Any]
    show: Callable[[Any], str]


def parse(untrusted_text: str) -> Order:
    """Forgives what phones add: a capital, a leading slash, a closing full stop."""
    words = re.sub(r"(?i)^\s*(/|zoo\s+)", "", untrusted_text).split(maxsplit=2)
    heads = [word.lower().rstrip(".,:!") for word in words[:2]]
    match [*heads, *words[2:]]:
        case ["status" | "status?"]:
            return Order("status", {}, _show_status)
        case ["help" | "help?" | "?"]:
            return Order("status", {}, lambda _: HELP)
        case ["ask", soul, text]:
            return ask(soul, text)
        case ["run", soul]:
            return Order("run_duty", {"soul": soul}, _show_run)
        case ["approvals"]:
            return Order("approvals", {}, _show_approvals)
        case ["approve", word] if id := _ID.fullmatch(word):
            return Order("approve", {"id": int(id[1])}, _show_decision)
        case ["deny", word, *reason] if id := _ID.fullmatch(word):
            return Order("deny", {"id": int(id[1]), "reason": "".join(reason)}, _show_decision)
    raise UsageError(f"{one_line(untrusted_text, 60)!r} is no command. These are:\n{HELP}")


def ask(soul: str, text: str) -> Order:
    return Order("ask", {"soul": soul, "text": text}, _show_run)


def show_approval(approval: dict[str, Any]) -> str:
    """In full, since this is what the operator says yes to."""
    id = approval["id"]
    heading = f"Approval {id}: {approval['soul']} wants to use {approval['cap']}."
    return f"{heading}\n{visible(approval['detail'])}\nReply `approve {id}` or `deny {id}`."


def _show_approvals(pending: list[dict[str, Any]]) -> str:
    more = [f"And {len(pending) - 10} more."] if len(pending) > 10 else []
    return "\n\n".join([*map(show_approval, pending[:10]), *more]) or "Nothing waits for you."


def _show_decision(approval: dict[str, Any]) -> str:
    return f"Approval {approval['id']} {one_line(ending_of(approval), 1000)}"


def _show_run(run: dict[str, Any]) -> str:
    if run["outcome"] != "ok":
        return visible(f"{run['reply'] or ''}\nRun {failure_of(run)}".strip())
    return visible(run["reply"]) or f"Run {run['id']} of {run['soul']} ended well, with nothing to say."


def _show_status(status: dict[str, Any]) -> str:
    health = ("healthy" if status["healthy"] else "unhealthy") + (", and paused" if status["paused"] else "")
    souls = [f"{s['name']}: {s['state']}" + (f", {s['queued']} queued" if s["queued"] else "") for s in status["souls"]]
    alerts = [f"Alert: {alert['text']}" for alert in status["alerts"][:10]]
    waiting = [f"Waiting for approval: {status['approvals']}"] if status["approvals"] else []
    return "\n".join([f"The Zoo is {health}.", *souls, *alerts, *waiting])
