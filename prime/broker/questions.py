"""Carries the operator's answer to the soul that asked a question, and ends a question that gets none in time."""

from collections.abc import Sequence
from dataclasses import dataclass

from bridges.host.api import Config
from bridges.host.delivery import INBOX, NOSTR, Attachment, ReplyTo
from bridges.host.events import Events
from bridges.host.messages import Json
from bridges.host.service import Service
from bridges.inbox.api import Message
from bridges.inbox.store import InboxStore
from bus.log import SignalLog
from bus.signal import MAX_DATA_BYTES, OPERATOR, Signal
from prime.broker.replies import Replies
from prime.broker.router import Router
from prime.history.attachments import Attachments
from prime.settings.schema import Settings
from zoolib.aio import Bell
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import UsageError
from zoolib.text import to_json

LOOK_SECONDS = 2  # The wall clock can jump, so no long sleep is safe.
MAX_ANSWER_BYTES = MAX_DATA_BYTES - 1024
UNANSWERED = "The operator did not answer your question in time. Do not ask again: go on without, or say what is left."


@dataclass(frozen=True)
class Answer:
    signal: Signal
    request: Signal  # The one at the top of the work that now goes on.


@dataclass(eq=False)
class OpenQuestions(Service):
    settings: Config[Settings]
    db: Database
    clock: Clock
    events: Events
    signals: SignalLog
    store: InboxStore
    replies: Replies
    router: Router
    attachments: Attachments

    async def serve(self) -> None:
        bell = Bell()
        with self.events.signal.listening(lambda signal: bell.ring() if signal.to == OPERATOR else None):
            while True:
                is_any_open = bool(self._open())
                await bell.wait(LOOK_SECONDS if is_any_open else None)

    def answered_by(self, soul: str, thread: str | None, reply_to: ReplyTo | None = None) -> int | None:
        """Give the open question that the operator's words to a soul answer, if any.

        That is the one of their task. DMs have no threads, so there it is the latest that this soul has sent as one.
        """
        is_dm = reply_to is not None and reply_to.channel == NOSTR and not thread
        for question, _ in reversed(self._open()):
            if question["task"] == thread or (is_dm and (question["soul"], question["copied_to"]) == (soul, NOSTR)):
                return question["id"]
        return None

    def answer(self, id: int, text: str, reply_to: ReplyTo | None = None, files: Sequence[Attachment] = ()) -> Answer:
        """Answer a question. If its task's result has no better place, it will go to `reply_to` or the inbox."""
        if not (found := [pair for pair in self._open() if pair[0]["id"] == id]):
            raise UsageError(f"question {id} is not open; it may have been answered, or have expired")
        if not text.strip() or len(to_json(text).encode()) > MAX_ANSWER_BYTES:
            raise UsageError(f"an answer has 1 to {MAX_ANSWER_BYTES:,} bytes; put the rest in a file and name it")
        question, asking = found[0]
        root = self.signals.requests.root_of(asking.id)
        request = (root and self.signals.get(root.id)) or asking
        with self.db.transaction():
            if reply_to or request.principal == OPERATOR:
                self.replies.redirect(request, reply_to or ReplyTo(INBOX))
            data: Json = {"text": _spelled_out(question, text), "question": id, "outcome": "ok"}
            data |= self.attachments.keep(asking.thread, files)
            return Answer(self.router.pass_decision(asking, data), request)

    def _open(self) -> list[tuple[Message, Signal]]:
        """End the questions that are overdue or moot, and list the others with their signals, oldest first."""
        oldest, found = self.clock.now() - self.settings().approvals.expire_hours * 3600, []
        for id, question in self.store.open_questions().items():
            asking = self.signals.get(id)
            if asking is None or (asking.serves and not self.signals.requests.awaits_response(asking.serves)):
                self._drop(id)
            elif question["at"] <= oldest:
                self.router.pass_lapse(asking, {"text": UNANSWERED, "outcome": "expired"})
            else:
                found.append((question, asking))
        return found

    def _drop(self, id: str) -> None:
        """Close the question of work that has failed since. Left open, it would swallow the operator's next words."""
        with self.db.transaction():
            self.store.close_question(id, is_read=False)
            self.signals.requests.note_response(id)
            self.router.settle(id)
            self.db.after_commit(lambda: self.events.changed.publish(None))


def _spelled_out(question: Message, answer: str) -> str:
    """Give the choice that a number stands for, unless the answer is itself one of the choices."""
    given = answer.strip().removesuffix(".")
    by_number = {str(number): choice for number, choice in enumerate(question["choices"], 1)}
    return answer if given in question["choices"] else by_number.get(given, answer)
