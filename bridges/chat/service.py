"""Carries a guest's words to a soul. They arrive as an outsider's request, with none of the operator's authority."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace

from bridges.authority.grants import Grants
from bridges.chat.capability import Chats
from bridges.flow.service import Flow
from bridges.host.api import Config, Roster, Signals, Souls, Tasks
from bridges.host.events import Events
from bridges.host.messages import FINISHED
from bridges.host.tasks import Progress
from bridges.model.service import Models
from bus.log import SignalLog
from bus.signal import Signal, sign_signal
from identities.keys import Key
from zoolib.clock import Clock
from zoolib.errors import ZooError


@dataclass(eq=False)
class ChatService(Chats):
    roster: Config[Roster]
    clock: Clock
    key: Key
    grants: Grants
    router: Signals
    souls: Souls
    models: Models
    tasks: Tasks
    events: Events
    signals: SignalLog
    flow: Flow

    async def chat(self, holder: str, soul: str, conversation: str, text: str, emit: Callable[[str], None]) -> str:
        name = self.roster().soul_named(soul)
        self.souls.require_free(name)
        self.models.require_for_question(name)
        # The grant's number keeps a later export of the same name out of this one's conversations.
        grant = min(grant.id for grant in self.grants.all() if grant.holder == holder)
        thread = hashlib.sha256(self.key.secret + f"chat {grant} {name} {conversation}".encode()).hexdigest()
        signal = sign_signal(self.key, "request", holder, name, {"text": text}, self.clock.now())
        request = self.router.submit(replace(signal, principal=holder, thread=thread))

        def stream(step: Progress) -> None:
            if step["event"] == "text" and not self.flow.why_hold_reply(name, thread, holder):
                emit(step["text"])

        run = await self.tasks.follow(request, stream)
        if self.flow.why_hold_reply(name, thread, holder):
            return await self._released(request)
        if run["outcome"] not in FINISHED:
            raise ZooError(f"{name} could not answer: {run['error']}")
        return str(run["reply"])

    async def _released(self, request: Signal) -> str:
        """Wait for the response, which holds only what the operator has let through. A run's record holds all."""
        await self.events.until(lambda: not self.signals.requests.awaits_response(request.id))
        response = self.signals.response_to(request.id)
        if not response or response.data["outcome"] not in FINISHED:
            raise ZooError(
                f"{request.to} could not answer: {response.text.removeprefix('failed: ') if response else ''}"
            )
        return response.text
