"""Words the replies to the operator's commands in a chat or DM. No I/O."""

import re
from collections.abc import Sequence

from bridges.authority.approvals import ending_of
from bridges.host.authority import Approval
from bridges.host.delivery import TaskCancelled
from bridges.host.messages import RunSummary, failure_of
from bridges.host.status import Status
from bridges.host.tasks import Task, short
from zoolib.errors import ZooError
from zoolib.text import cut, dollars, one_line, visible

_TOP_LEVEL = r"(?:[a-z]{2,63}|xn--[a-z\d-]{1,59}|[\x80-\U0010ffff]{2,63})\.?"
_BARE_LINK = re.compile(rf"(?i)(?<=\bwww)\.|(?<=\w)\.(?={_TOP_LEVEL}(?::\d+)?(?:/|\?\S))")  # Clients link these too.
_DOTTED = re.compile(r"@?[\w%\x80-\U0010ffff-]++(?:\.[\w%\x80-\U0010ffff-]++)*+(?:[/:?](?=\S))?")
_CARRIES_WORDS = re.compile(r"(?:@|[^.]*\.)(?:[^.]*\.)+[^\W\d_][^.]|@?(?:\d+\.){3}\d+[/:?]")
# Neither of its suffixes is a top-level domain, and nor is a number, so no part of it is a host with a subdomain.
_FILE = re.compile(r"[\w-]+(?:\.\d+)*\.(?:tar|test|spec|min|config|d)\.(?:gz|xz|zst|jsx?|tsx?|json|css):?", re.ASCII)
FILE_OF_REPLY = "The reply names its path in the Zoo's folders."
FILE_OF_MESSAGE = "It is in the inbox: `zoo inbox --all --save DIR`."
MAX_LISTED = 10
MAX_RESULT_CHARS = 2000


def show_approval(approval: Approval) -> str:
    """Describe a waiting call in full, since this is what the operator says yes to."""
    return f"{heading_of(approval)}\n{visible(approval['detail'])}\n{choices_for(approval)}"


def heading_of(approval: Approval) -> str:
    wish = "reply to an outsider" if approval["cap"] == "reply" else f"use {approval['cap']}"
    return f"Approval {approval['id']}: {approval['soul']} wants to {wish}."


def choices_for(approval: Approval) -> str:
    id = approval["id"]
    more = f" `approve {id} for the task` also allows all else that its task sends there." if approval["party"] else ""
    return f"Reply `approve {id}` or `deny {id}`.{more}"


def unlinked(text: str) -> str:
    """Break each URL, for a client that would fetch it for a preview, with whatever a soul has put into it.

    A subdomain or a user can carry that too, so such a name loses every dot. One like `notes.md` stays.
    """
    return _BARE_LINK.sub("[.]", re.sub(r"(?i)(https?):", r"\1[:]", _DOTTED.sub(_without_dots, text)))


def _without_dots(name: re.Match[str]) -> str:
    return name[0].replace(".", "[.]") if _CARRIES_WORDS.match(name[0]) and not _FILE.fullmatch(name[0]) else name[0]


def show_approvals(pending: list[Approval]) -> str:
    more = [f"And {len(pending) - MAX_LISTED} more."] if len(pending) > MAX_LISTED else []
    return "\n\n".join([*map(show_approval, pending[:MAX_LISTED]), *more]) or "Nothing waits for you."


def show_decision(approval: Approval) -> str:
    return f"Approval {approval['id']} {one_line(ending_of(approval), 1000)}"


def show_result(run: RunSummary | ZooError) -> str:
    """Describe the run that answered a request, or why none did."""
    if isinstance(run, TaskCancelled):
        return str(run)
    if isinstance(run, ZooError):
        return visible(f"That failed: {run}")
    if run["outcome"] != "ok":
        again = f"\nTo try again: `retry {short(run['thread'])}`" if run["outcome"] == "failed" else ""
        return visible(f"{run['reply'] or ''}\n\nRun {failure_of(run)}{again}".strip())
    return visible(run["reply"] or "") or f"Run {run['id']} of {run['soul']} ended well, with nothing to say."


def show_status(status: Status) -> str:
    health = ("healthy" if status["healthy"] else "unhealthy") + (", and paused" if status["paused"] else "")
    souls = [f"{s['name']}: {s['state']}" + (f", {s['queued']} queued" if s["queued"] else "") for s in status["souls"]]
    alerts = [f"Alert: {alert['text']}" for alert in status["alerts"][:MAX_LISTED]]
    waiting = [f"Waiting for approval: {status['approvals']}"] if status["approvals"] else []
    return "\n".join([f"The Zoo is {health}.", *souls, *alerts, *waiting])


def show_tasks(tasks: Sequence[Task]) -> str:
    """List the latest of these tasks, which come oldest first."""
    more = ["And more; see `zoo tasks`."] if len(tasks) > MAX_LISTED else []
    return "\n".join([*map(_heading, tasks[-MAX_LISTED:]), *more])


def show_task(task: Task) -> str:
    runs = [
        f"{'  ' * min(run['depth'], 8)}run {run['id']} of {run['soul']}: {run['outcome'] or 'running'}"
        for run in task["runs"][-2 * MAX_LISTED :]
    ]
    spent = f"{task['tokens']:,} tokens" + (f", {dollars(task['cost'])}" if task["cost"] else "")
    ending = [cut(text, MAX_RESULT_CHARS) for text in (task["question"], task["result"], task["error"]) if text]
    return visible("\n".join([_heading(task), *runs, spent, *ending]))


def _heading(task: Task) -> str:
    state = f"waits for {task['waiting_for']}" if task["state"] == "waiting" and task["waiting_for"] else task["state"]
    return f"{short(task['id'])} {task['soul']}, {state}: {one_line(task['title'], 80)}"
