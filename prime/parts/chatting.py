"""Carries a guest's words to a soul. They arrive as an outsider's request, with none of the operator's authority."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import replace

from bus.signal import sign_signal
from identities.errors import ZooError
from prime.part import Part
from prime.parts.asking import Asking
from prime.parts.fleet import Fleet
from prime.parts.models import Models
from prime.parts.post import Post
from prime.runs import FINISHED


class Chatting(Part):
    def supplies(self) -> Mapping[str, object]:
        return {"chats": self}

    async def chat(self, holder: str, soul: str, conversation: str, text: str, emit: Callable[[str], None]) -> str:
        zoo, name = self.zoo, self.zoo.settings.soul_named(soul)
        zoo.part(Fleet).require_free(name)
        zoo.gate.note_if_lacking(name, "model", "model_complete")
        zoo.part(Models).require_usable(name)
        # The grant's number keeps a later export of the same name out of this one's conversations.
        grant = min(grant.id for grant in zoo.grants.all() if grant.holder == holder)
        thread = hashlib.sha256(zoo.key.secret + f"chat {grant} {name} {conversation}".encode()).hexdigest()
        signal = sign_signal(zoo.key, "request", holder, name, {"text": text}, zoo.clock.now())
        request = zoo.part(Post).submit(replace(signal, principal=holder, thread=thread))
        run = await zoo.part(Asking).follow(request, lambda piece: emit(piece["text"]))
        if run["outcome"] not in FINISHED:
            raise ZooError(f"{name} could not answer: {run['error']}")
        return str(run["reply"])
