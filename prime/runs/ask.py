"""The operator asks a soul, or runs its duty, and waits or has the reply sent after them."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from bridges.authority.grants import Grants
from bridges.host.api import Config, OnProgress
from bridges.host.attachments import StagedFile
from bridges.host.delivery import INBOX, Attachment, ReplyTo
from bridges.host.events import Events
from bridges.host.messages import Json, RunSummary
from bridges.host.service import Service
from bridges.host.tasks import Task, short
from bridges.model.service import Models
from bridges.peers.envelope import peer_of
from bridges.peers.policy import TAKEN_SECONDS, PeerPolicy
from bus.signal import LOCAL, OPERATOR, Signal
from prime.broker.questions import OpenQuestions
from prime.broker.replies import Replies
from prime.broker.router import TRUSTED, Router
from prime.control.api import ModelTest, RunApi
from prime.history.attachments import Attachments
from prime.history.runs import Runs
from prime.history.tasks import TaskStore
from prime.runs.dispatch import Dispatcher
from prime.runs.tasks import TaskService
from prime.settings.schema import Settings
from prime.supervision.fleet import Fleet
from zoolib.database import Database
from zoolib.errors import UsageError


@dataclass(eq=False)
class Requests(Service, RunApi):
    settings: Config[Settings]
    grants: Grants
    router: Router
    fleet: Fleet
    dispatcher: Dispatcher
    models: Models
    policy: PeerPolicy
    events: Events
    replies: Replies
    db: Database
    runs: Runs
    store: TaskStore
    tasks: TaskService
    questions: OpenQuestions
    attachments: Attachments

    async def ask(
        self, soul: str, text: str, emit: OnProgress, thread: str | None = None, files: Sequence[StagedFile] = ()
    ) -> RunSummary:
        return await self.tasks.follow(self._say(soul, text, thread, files, urgent="@" in soul), emit)

    async def detach(self, soul: str, text: str, thread: str | None = None, files: Sequence[StagedFile] = ()) -> Task:
        request = self._say(soul, text, thread, files, urgent=False)
        await self.db.synced()
        return await self.tasks.task(request.thread)

    async def answer_question(self, id: int, text: str) -> None:
        self.questions.answer(id, text)
        await self.db.synced()

    def submit(
        self, soul: str, text: str | None, thread: str | None, reply_to: ReplyTo, files: Sequence[Attachment] = ()
    ) -> Signal:
        """Queue a question, or without a text the duty. Its reply goes to `reply_to`, even after a restart.

        A text that answers a soul's open question is queued as that answer.
        """
        if text is not None and (question := self._answered_by(soul, thread, reply_to)):
            return self.answer(question, text, reply_to, files)
        return self._send(soul, text, thread, files, urgent=True, reply_to=reply_to)

    def submit_again(self, task: str, reply_to: ReplyTo) -> Signal:
        """Queue a finished task's latest request again. Its reply goes to `reply_to`."""
        with self.db.transaction():
            request = self.tasks.send_again(task)
            if request.principal not in TRUSTED:
                raise UsageError(f"its result would go to {request.principal}; use `zoo retry {short(request.thread)}`")
            self.replies.expect(request, reply_to)
        return request

    def answer(self, question: int, text: str, reply_to: ReplyTo, files: Sequence[Attachment] = ()) -> Signal:
        return self.questions.answer(question, text, reply_to, files).signal

    def conversation(self, task: str) -> Task:
        return self.store.get(task, self.fleet.hold_on)

    def conversations(self, limit: int) -> list[Task]:
        return self.store.asked_by(OPERATOR, self.fleet.hold_on, limit)

    def place_of(self, thread: str) -> ReplyTo | None:
        return self.replies.place_of(thread)

    async def watch(self, request: Signal) -> str:
        """Wait until a submitted request has had its first run. If that will be long, say why. It cancels nothing."""
        name = request.to

        def is_over() -> bool:
            is_taken = not peer_of(name) and not self.router.signals.is_queued(request.id)
            return is_taken or not self.replies.is_due(request)

        def is_held() -> bool:  # A paused Zoo sends nothing, so its word would come only once it is untrue.
            return bool(self.fleet.hold_on(name)) and not self.fleet.paused and name not in self.dispatcher.running()

        if peer := peer_of(name):
            if await self.events.until(is_over, TAKEN_SECONDS) or not self.policy.is_untaken(name, request.id):
                return ""
            why = f"{peer} does not answer (see `zoo peers list`)"
        else:
            await self.events.until(lambda: is_over() or is_held())
            why = f"{name} is now {self.fleet.hold_on(name)}"
        return "" if is_over() else f"{why}. The request waits, and its answer will come here."

    def withdraw(self, channel: str, receiver: str) -> None:
        """Cancel what a receiver has submitted, and send them no reply."""
        for request in self.replies.forget(channel, receiver):
            self.tasks.cancel(request)

    async def test_model(self, soul: str | None = None) -> ModelTest:
        able = (
            name for name in self.settings().fleet if self.grants.scope(name, "model") and not self.fleet.hold_on(name)
        )
        usual = sorted(able, key=lambda name: bool(self.settings().souls[name].model.model_fields_set))
        name = self.settings().soul_named(soul or next(iter([*usual, *self.settings().fleet]), ""))
        self.fleet.require_free(name)
        self.models.require_usable(name)
        self.models.forget()
        run = await self._request(name, {"text": "A test of the model.", "model_test": True})
        return {**self.runs[run["id"]], **await self.models.account(name)}

    async def run_duty(self, soul: str, data: Json | None = None) -> RunSummary:
        return await self._request(self._receiver(soul, None), (data or {}) | {"duty": True})

    def _say(self, soul: str, text: str, thread: str | None, staged: Sequence[StagedFile], *, urgent: bool) -> Signal:
        """Queue what the operator says to a soul, and give the request to follow."""
        files = self.attachments.take_staged(staged)
        if question := self._answered_by(soul, thread):
            return self.questions.answer(question, text, None, files).request
        return self._send(soul, text, thread, files, urgent=urgent, reply_to=ReplyTo(INBOX))

    def _send(
        self,
        soul: str,
        text: str | None,
        thread: str | None,
        files: Sequence[Attachment],
        *,
        urgent: bool,
        reply_to: ReplyTo,
    ) -> Signal:
        name = self._receiver(soul, text, thread)
        data: Json = {"duty": True} if text is None else {"text": text}
        if files and peer_of(name):
            raise UsageError("a file cannot be sent to another Zoo")
        with self.db.transaction():
            if files:
                data |= self.attachments.keep(thread := thread or secrets.token_hex(32), files)
            return self.router.from_operator("request", name, data, thread, urgent=urgent, reply_to=reply_to)

    def _answered_by(self, soul: str, thread: str | None, reply_to: ReplyTo | None = None) -> int | None:
        return None if "@" in soul else self.questions.answered_by(self.settings().soul_named(soul), thread, reply_to)

    def _receiver(self, soul: str, question: str | None, thread: str | None = None) -> str:
        """Give the proper name of a soul that can take this question, or its duty, now. A peer judges for its own."""
        if question is not None and not question.strip():
            raise UsageError("the question is empty")
        asker = self.store.asker_of(thread) if thread else None
        if asker and asker not in (*TRUSTED, LOCAL, *self.settings().souls):
            raise UsageError(f"this conversation is with {asker}, who could read what you add; start a new one")
        if "@" in soul:
            self.fleet.require_unpaused(soul)
            return soul
        name = self.settings().soul_named(soul)
        self.fleet.require_free(name)
        if question is not None:
            self.models.require_for_question(name)
        return name

    async def _request(self, name: str, data: Json) -> RunSummary:
        request = self.router.from_operator("request", name, data, urgent="@" in name, reply_to=ReplyTo(INBOX))
        return await self.tasks.follow(request, lambda step: None)
