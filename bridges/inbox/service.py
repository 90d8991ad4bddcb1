"""Puts what is said to the operator into the inbox, and in the same transaction a copy into a channel's outbox."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from bridges.host.alerts import Alerts
from bridges.host.api import Config, Roster
from bridges.host.delivery import INBOX, NOSTR, Attachment, OperatorMessage, ReplyChannel, ReplyTo
from bridges.host.events import Events
from bridges.host.messages import RunSummary
from bridges.host.service import Service
from bridges.host.status import Report
from bridges.inbox.api import InboxApi, Message
from bridges.inbox.markers import is_silent
from bridges.inbox.store import MAX_MESSAGES, Draft, InboxStore
from bridges.inbox.wording import body_of, choices_in, heading_of
from bus.signal import OPERATOR, PRIME, Signal
from identities.secrets import Mask
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import Denied, ZooError
from zoolib.text import to_json, visible

PER_HOUR = 60  # From one soul.
OUTSIDE_PER_DAY = 20  # On the requests of one guest or peer, or of dropped files, through all souls.
SAME_FAILURE_SECONDS = 43_200  # For so long, a job's failure that is still unread is not told again.
HOUR, DAY = 3600, 86400


@dataclass(eq=False)
class OperatorInbox(Service, InboxApi):
    roster: Config[Roster]
    db: Database
    clock: Clock
    events: Events
    alerts: Alerts
    mask: Mask
    store: InboxStore
    channels: Mapping[str, ReplyChannel]

    def report(self) -> Report:
        return {"inbox": self.store.count_unread(), "questions": len(self.store.open_questions())}

    async def prune(self, before: float) -> None:
        self.store.prune(before)

    async def mark_read(self, ids: list[int]) -> None:
        self.store.mark_read(ids)
        self.alerts.clear("inbox:full")
        self.events.changed.publish(None)

    def outsider(self, origin: str) -> str:
        """Give the origin of some work if that is a guest, a peer or a dropped file, and else nothing."""
        return "" if origin in (OPERATOR, PRIME) or origin in self.roster().souls else origin

    def send(self, draft: Draft, files: Sequence[Attachment], place: ReplyTo | None) -> Message:
        """Post a message or a question, within its sender's rate. A later attempt at the same one posts nothing."""
        draft, now = replace(draft, origin=self.outsider(draft.origin)), self.clock.now()
        if draft.once and (earlier := self.store.sent_as(draft.once, now - DAY)):
            return earlier
        most, seconds = (OUTSIDE_PER_DAY, DAY) if draft.origin else (PER_HOUR, HOUR)
        if draft.soul != OPERATOR and self.store.count_sent(draft.soul, draft.origin, now - seconds, now) >= most:
            rate = f"a day on the requests of {draft.origin}" if draft.origin else f"an hour from {draft.soul}"
            raise Denied(f"this was not sent: the operator gets at most {most} messages {rate}")
        if (soul := self.roster().souls.get(draft.soul)) and place in (None, ReplyTo(INBOX)):
            place = ReplyTo(soul.deliver)
        return self._post(draft, files, place)

    def take_signal(self, signal: Signal, place: ReplyTo | None) -> None:
        """Post a signal that is addressed to the operator. A request is a question, and anything else a message."""
        is_question = signal.type == "request"
        choices = choices_in(signal.data) if is_question else []
        draft = Draft("message", signal.principal, signal.thread, _text_of(signal, choices), signal.origin)
        if is_question:
            self._require_may_ask(signal)
            self.send(replace(draft, kind="question", choices=choices, request=signal.id), (), place)
        else:
            once = digest_of(draft.soul, signal.serves or signal.thread, draft.text)
            self.send(replace(draft, once=once), (), place)

    def question_of(self, task: str) -> Message | None:
        return next((question for question in self.store.open_questions().values() if question["task"] == task), None)

    def take_result(
        self, request: Signal, to: ReplyTo, result: RunSummary | ZooError, files: Sequence[Attachment]
    ) -> None:
        """Post what came of a job or of an unfollowed task, unless it is a job with nothing to report."""
        draft = Draft("result", request.to, request.thread, "", job=to.job)
        if isinstance(result, ZooError):
            self._post_failure(draft, str(result), files, to)
        elif result["outcome"] in ("failed", "partial"):
            reply, error = result["reply"] or "", result["error"] or ""
            self._post_failure(draft, reply if error in reply else f"{reply}\n\n{error}", files, to)
        elif files or not to.job or not is_silent(result["reply"] or ""):
            self._post(replace(draft, text=result["reply"] or ""), files, to)

    def _require_may_ask(self, signal: Signal) -> None:
        if signal.principal not in self.roster().fleet:
            raise Denied("only a soul can put a question to the operator; send an alert, which reaches the inbox")
        if outsider := self.outsider(signal.origin):
            raise Denied(f"this work is for {outsider}, and not for the operator; ask in your reply")
        if question := self.question_of(signal.thread):
            raise Denied(f"a question of {question['soul']} in this task waits already; end your turn")

    def _post_failure(self, draft: Draft, text: str, files: Sequence[Attachment], to: ReplyTo) -> None:
        once = digest_of(draft.soul, draft.job, to.channel, to.receiver, text)
        earlier = self.store.sent_as(once, self.clock.now() - SAME_FAILURE_SECONDS)
        if files or not to.job or not earlier or earlier["read"]:
            self._post(replace(draft, kind="failure", text=text, once=once), files, to)

    def _post(self, draft: Draft, files: Sequence[Attachment], place: ReplyTo | None) -> Message:
        draft = replace(draft, text=self.mask(draft.text).strip(), job=self.mask(draft.job))
        with self.db.transaction():
            message = self.store.add(draft, files, self.clock.now())
            if place and place.channel != INBOX:
                self._copy(message, files, place)
            if self.store.make_room():
                text = f"The inbox is full at {MAX_MESSAGES:,} messages, and drops the oldest unread. See `zoo inbox`."
                self.alerts.hold("inbox:full", text)
            self.db.after_commit(lambda: self.events.changed.publish(None))
        return message

    def _copy(self, message: Message, files: Sequence[Attachment], to: ReplyTo) -> None:
        text, cause = visible(body_of(message)), f"inbox:{to.channel}"
        if message["open"]:
            text += f"\n\nReply `answer {message['id']} YOUR ANSWER`."
        if self.channels[to.channel].tell(to, OperatorMessage(message["soul"], heading_of(message), text, files)):
            self.store.note_copy(message["id"], to.channel)
            self.alerts.clear(cause)
            return
        fix = "See `zoo nostr status`" if to.channel == NOSTR else f"Pair with `zoo gateway pair {to.channel}`"
        text = f"A message could not be sent by {to.channel}, so it is only in `zoo inbox`. {fix}."
        self.alerts.hold(cause, text, seconds=DAY)


def _text_of(signal: Signal, choices: list[str]) -> str:
    """Give a signal's text, and as JSON whatever else its data holds."""
    shown = {"text": signal.text, "choices": choices}
    rest = {key: value for key, value in signal.data.items() if not shown.get(key)}
    return f"{signal.text}\n\n{signal.type}: {to_json(rest)}" if rest or not signal.text else signal.text


def digest_of(*parts: object) -> str:
    return hashlib.sha256(to_json(parts).encode()).hexdigest()[:32]
