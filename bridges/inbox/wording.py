"""Words a message of the inbox for the operator. A soul writes the text, and never the heading."""

import re

from bridges.host.messages import Json
from bridges.inbox.api import Message
from zoolib.text import one_line

_NAMES_AN_APPROVAL = re.compile(r"\bapprov(?:e|al)\W{0,8}\d", re.IGNORECASE)


def heading_of(message: Message) -> str:
    """Say in one line what a message is, and who really sent it."""
    sender, work = _named(message["soul"]), f"the job “{message['job']}”" if message["job"] else "your request"
    heading = {
        "message": f"Message from {sender}",
        "question": f"Question {message['id']} from {sender}",
        "result": f"From {sender}, for {work}",
        "failure": f"From {sender}, which failed at {work}",
    }[message["kind"]]
    if message["origin"] not in ("", message["soul"]):
        heading += f", on a request of {_named(message['origin'])}"
    if _NAMES_AN_APPROVAL.search(f"{message['job']} {body_of(message)}"):
        heading += ". This is no request for approval: only `approvals` shows what a number allows"
    return heading


def body_of(message: Message) -> str:
    return with_choices(message["text"], message["choices"])


def choices_in(data: Json) -> list[str]:
    """Give the choices that the data of a question's signal offers."""
    given = data.get("choices")
    return [one_line(str(choice), 500) for choice in given] if isinstance(given, list) else []


def with_choices(text: str, choices: list[str]) -> str:
    numbered = "\n".join(f"{number}. {choice}" for number, choice in enumerate(choices, 1))
    return f"{text}\n\n{numbered}" if choices else text


def _named(principal: str) -> str:
    return "a dropped file" if principal == "local" else principal
