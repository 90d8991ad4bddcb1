"""What the operator can say by DM or chat. This is the whole list: nothing grants, configures or reads a secret."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, cast

from bridges.authority.approvals import Approvals
from bridges.host.api import Operator
from bridges.host.authority import Allowance
from bridges.host.delivery import Attachment, ReplyTo
from bus.signal import Signal
from zoolib.errors import UsageError, ZooError
from zoolib.text import one_line

COMMANDS = """\
status
ask SOUL QUESTION
run SOUL
answer ID TEXT
tasks
task ID
cancel [ID]
retry ID
conversations
continue ID TEXT
approvals
approve ID… [for the task]
deny ID… [: REASON]"""
HELP = f"{COMMANDS}\nA DM to a soul's own npub is a question for that soul."

FRESH_SECONDS = 86400
SKEW_SECONDS = 300
MAX_IDS = 50
_ID = r"#?[0-9]{1,15}"
_IDS = rf"{_ID}(?:(?:[\s,]+|,? and ){_ID})*"
_APPROVED = re.compile(rf"({_IDS})(,?\s+(?:--|—|for (?:the |this )?)?task)?[.,:!]*", re.IGNORECASE)
_DENIED = re.compile(rf"({_IDS})(?:[.,!]*|\s*:\s*(.*))", re.DOTALL)
_DENIED_ONE = re.compile(rf"({_ID})[.,!]*\s+(.*)", re.DOTALL)  # Without a colon, a number may start the reason.
_TASK = re.compile(r"#?([0-9a-f]{4,64})")

Name = Literal[
    "help", "status", "ask", "run_duty", "answer", "tasks", "task", "cancel", "retry", "conversations", "continue",
    "approvals", "approve", "deny",
]  # fmt: skip


class Command(NamedTuple):
    name: Name
    soul: str = ""
    text: str = ""
    approvals: Sequence[int] = ()
    question: int | None = None
    task: str = ""  # The start of an id.
    thread: str | None = None  # The conversation that it was said in.
    request: Signal | None = None  # Once it is submitted.
    allow: Allowance = "once"  # Never "always", which is a grant.


def parse(untrusted_text: str) -> Command:
    """Parse a message as a command, forgiving what phones add: a capital, a leading slash, a closing full stop."""
    words = re.sub(r"(?i)^\s*(/|zoo\s+)", "", untrusted_text).split(maxsplit=2)
    heads, rest = [word.lower().rstrip(".,:!") for word in words[:2]], " ".join(words[1:]).strip()
    match [*heads, *words[2:]]:
        case ["status" | "status?"]:
            return Command("status")
        case ["help" | "help?" | "?"]:
            return Command("help")
        case ["ask", soul, text]:
            return Command("ask", soul, text)
        case ["run", soul]:
            return Command("run_duty", soul)
        case ["answer", word, text] if re.fullmatch(_ID, word):
            return Command("answer", text=text, question=int(word.lstrip("#")))
        case ["tasks" | "cancel" | "conversations" | "approvals" as name]:
            return Command(cast(Name, name))
        case ["task" | "cancel" | "retry" | "continue" as name, word] if id := _TASK.fullmatch(word):
            return Command(cast(Name, name), task=id[1])
        case ["continue", word, text] if (id := _TASK.fullmatch(word)) and (len(word) > 6 or not word.isalpha()):
            return Command("continue", text=text, task=id[1])
        case ["approve", *_] if found := _APPROVED.fullmatch(rest):
            return Command("approve", approvals=_numbers(found[1]), allow="task" if found[2] else "once")
        case ["deny", *_] if found := _DENIED.fullmatch(rest) or _DENIED_ONE.fullmatch(rest):
            return Command("deny", text=found[2] or "", approvals=_numbers(found[1]))
        case ["stop"] if untrusted_text.lstrip().startswith("/"):  # As in Hermes.
            return Command("cancel")
    said, forms = one_line(untrusted_text, 60), {line.split()[0]: line for line in COMMANDS.splitlines()}
    if heads and heads[0] in forms:
        raise UsageError(f"{said!r} is no command as it stands. Write: {forms[heads[0]]}")
    raise UsageError(f"{said!r} is no command. These are:\n{COMMANDS}")


def submit(command: Command, operator: Operator, reply_to: ReplyTo, files: Sequence[Attachment] = ()) -> Command:
    """Queue the request of a command that gives a soul work, and leave any other as it is.

    Call this in the transaction that marks the message as taken, so that no crash can lose or repeat it.
    """
    match command:
        case Command("ask", soul, text, thread=thread):
            request = operator.requests.submit(soul, text, thread, reply_to, files)
        case Command("run_duty", soul):
            request = operator.requests.submit(soul, None, None, reply_to)
        case Command("answer", text=text, question=int(id)):
            request = operator.requests.answer(id, text, reply_to, files)
        case Command("retry", task=start):
            request = operator.requests.submit_again(start, reply_to)
        case Command("continue", text=text, task=start) if text:
            task = operator.requests.conversation(start)
            request = operator.requests.submit(task["soul"], text, task["id"], reply_to, files)
        case _:
            return command
    return command._replace(request=request)


def require_fresh(text: str, written: float, now: float) -> None:
    """Refuse a message that has waited long on a relay or a platform."""
    if written < now - FRESH_SECONDS:
        raise ZooError(f"{one_line(text, 80)!r} is more than a day old; send it again if it still holds")


def require_asked_before(command: Command, written: float, approvals: Approvals) -> None:
    """Refuse an old yes to a new question, since numbers are used again after a restore."""
    if len(command.approvals) > MAX_IDS:
        raise UsageError(f"one message may decide {MAX_IDS} approvals")
    for id in command.approvals:
        if approvals.get(id)["asked"] > written + SKEW_SECONDS:
            raise ZooError(f"that was written before approval {id} was asked for")


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(dict.fromkeys(map(int, re.findall("[0-9]+", text))))
