"""Hands an asker's note to its soul as a request, and proposes the soul's reply to the operator."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace

from bridges.activitypub.capability import MAX_TEXT, ActivityPub
from bridges.activitypub.exchange import Actor
from bridges.activitypub.store import FediverseStore, Question
from bridges.authority.gate import Gate
from bridges.authority.grants import Grants
from bridges.host.api import Config, Roster, Signals
from bridges.host.events import Events
from bridges.run import Run
from bus.log import SignalLog
from bus.signal import sign_signal
from identities.keys import Key
from identities.secrets import Mask
from zoolib.aio import Bell
from zoolib.clock import Clock
from zoolib.errors import Denied, ZooError
from zoolib.text import to_json

SENDER = "fediverse"
PRINCIPAL = "activitypub:asker"  # It holds nothing, so a run that serves it can ask no other soul.


@dataclass(eq=False)
class Questions:
    roster: Config[Roster]
    clock: Clock
    events: Events
    mask: Mask
    key: Key
    signals: SignalLog
    grants: Grants
    gate: Gate
    router: Signals
    store: FediverseStore

    def require_grant(self, soul: str) -> None:
        if not self.grants.live(soul, ActivityPub.key):
            raise Denied(f"{soul} does not hold {ActivityPub.key}, so it takes no questions")

    def ask(self, soul: str, asker: Actor, note: str, text: str, *, is_public: bool) -> None:
        data = {"text": f"{asker.id} writes:\n{text}", "actor": asker.id, "note": note}
        now = self.clock.now()
        request = sign_signal(self.key, "request", SENDER, soul, self.mask.within(data), now)
        self.router.submit(replace(request, principal=PRINCIPAL, thread=_thread(soul, asker.id, is_public)))
        self.store.add_question(
            Question(
                soul=soul, note=note, asker=asker.id, inbox=asker.inbox, public=is_public, asked=now, signal=request.id
            )
        )

    async def serve(self) -> None:
        """Put the reply to each question before the operator, those from before a restart included."""
        bell = Bell()
        with self.events.signal.listening(lambda signal: bell.ring() if signal.to == SENDER else None):
            while True:
                for question in self.store.open_questions():
                    if (signal := question["signal"]) and not self.signals.requests.awaits_response(signal):
                        await self._propose_reply(question, signal)
                self.store.forget_questions(self.clock.now() - self.roster().oversight.keep_days * 86400)
                await bell.wait(3600)

    async def _propose_reply(self, question: Question, signal: str) -> None:
        """Call `fediverse_reply` for the soul. It has its own thread, so the operator's verdict starts no turn."""
        soul = question["soul"]
        response = self.signals.response_to(signal)
        if response and response.data["outcome"] == "ok" and (text := response.text.strip()):
            cut = text if len(text) <= MAX_TEXT else text[: MAX_TEXT - 1] + "…"
            reply = {"note": question["note"], "text": cut, "public": bool(question["public"])}
            replying = Run(response.data["run"], soul, f"reply-{response.data['run']}")
            with suppress(ZooError):  # The gate has audited it.
                await self.gate.call(replying, ActivityPub.key, "fediverse_reply", reply)
        self.store.close_question(question)


def _thread(soul: str, asker: str, is_public: bool) -> str:
    """Name the conversation with an asker. There is a public one and a private one, so that neither leaks."""
    return hashlib.sha256(to_json([SENDER, soul, asker, is_public]).encode()).hexdigest()
