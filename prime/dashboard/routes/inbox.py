"""What souls have told the operator."""

import base64

from bridges.inbox.api import InboxApi, Message
from bridges.inbox.store import InboxStore
from bridges.inbox.wording import heading_of
from prime.control.api import RunApi
from prime.dashboard.markdown import Node, to_tree
from prime.dashboard.routing import Number, Reader, Routes, Words
from prime.dashboard.versions import Versioned, unless_seen
from zoolib.errors import UsageError

routes = Routes(InboxApi.mark_read, RunApi.answer_question)


class ShownMessage(Message):
    heading: str
    has_task: bool  # A notice begins none, and an old one is forgotten.
    tree: list[Node]


@routes.query
def inbox(
    zoo: Reader, everything: bool = False, shown: Words = "", before: Number | None = None, seen: Words = ""
) -> Versioned[list[ShownMessage]]:
    """List a page of the unread messages, or of all, newest first. The first page has every open question too.

    `shown` has the ids on the screen, with commas. Those stay once they are read, so that nothing moves.
    """
    store = InboxStore(zoo.db)
    terms = {"(NOT read OR instr(?, ',' || id || ','))": None if everything else f",{shown},", "id < ?": before}
    ids = [row["id"] for row in zoo.newest("inbox", "id", "id", terms)]
    ids += [] if before else [question["id"] for question in store.open_questions().values()]
    found = store.named(ids)[::-1]
    return unless_seen(seen, found, lambda: [_shown(zoo, message) for message in found])


@routes.query
def inbox_file(zoo: Reader, message: Number, id: Number) -> str:
    """Give a file's bytes in base64. It has no address of its own, so no browser can be led to open it as a page."""
    store = InboxStore(zoo.db)
    file = next((file for found in store.named([message]) for file in found["files"] if file["id"] == id), None)
    if (content := file and store.content_of(file)) is None:
        raise UsageError("this file is no longer kept")
    return base64.b64encode(content).decode()


def _shown(zoo: Reader, message: Message) -> ShownMessage:
    has_task = bool(zoo.db.value("SELECT 1 FROM tasks WHERE id = ?", message["task"]))
    tree = to_tree(message["text"])
    return {**message, "text": "", "heading": heading_of(message), "has_task": has_task, "tree": tree}
