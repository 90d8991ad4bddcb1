"""The operator asks a soul, or runs its duty, and waits."""

import asyncio
from typing import Any

from bridges.declare import Run
from bus.signal import Signal
from identities.errors import UsageError, ZooError
from prime.part import Part, control
from prime.parts.control import Emit
from prime.parts.dispatch import Dispatch
from prime.parts.fleet import Fleet
from prime.parts.models import Models
from prime.parts.peers import Peers
from prime.parts.post import Post


class Asking(Part):
    @control
    async def ask(self, soul: str, text: str, emit: Emit, thread: str | None = None) -> dict[str, Any]:
        """One turn, in a new conversation or in that of `thread`. Emits `{"run", "text"}` as the reply grows."""
        if not text.strip():
            raise UsageError("the question is empty")
        if "@" in soul:
            return await self.zoo.part(Peers).request(soul, {"text": text}, thread)
        name = self.zoo.settings.soul_named(soul)
        self.zoo.part(Fleet).require_free(name)
        self.zoo.gate.note_if_lacking(name, "model", "model_complete")
        self.zoo.part(Models).require_usable(name)
        return await self._request(name, {"text": text}, emit, thread)

    @control
    async def test_model(self, soul: str | None = None) -> dict[str, Any]:
        """One round trip with a tool, as a run of that soul, or of the first that uses the fleet's model."""
        zoo, models = self.zoo, self.zoo.part(Models)
        able = (
            name for name in zoo.settings.fleet if zoo.grants.scope(name, "model") and not zoo.part(Fleet).hold_on(name)
        )
        usual = sorted(able, key=lambda name: bool(zoo.settings.souls[name].model.model_fields_set))
        name = zoo.settings.soul_named(soul or next(iter([*usual, *zoo.settings.fleet]), ""))
        zoo.part(Fleet).require_free(name)
        models.require_usable(name)
        models.forget()
        run = await self._request(name, {"text": "A test of the model.", "model_test": True}, lambda event: None, None)
        return run | await models.account(name)

    @control
    async def run_duty(self, soul: str, data: dict[str, Any] | None = None) -> dict[str, Any]:
        if "@" in soul:
            return await self.zoo.part(Peers).request(soul, (data or {}) | {"duty": True}, None)
        name = self.zoo.settings.soul_named(soul)
        self.zoo.part(Fleet).require_free(name)
        return await self._request(name, (data or {}) | {"duty": True}, lambda event: None, None)

    async def _request(self, name: str, data: dict[str, Any], emit: Emit, thread: str | None) -> dict[str, Any]:
        return await self.follow(self.zoo.part(Post).from_operator("request", name, data, thread), emit)

    async def follow(self, request: Signal, emit: Emit) -> dict[str, Any]:
        """Follows a request through its retries. A caller that leaves takes the request with it."""
        zoo, fleet, dispatch = self.zoo, self.zoo.part(Fleet), self.zoo.part(Dispatch)
        name, ended = request.to, list[dict[str, Any]]()

        def on_text(piece: tuple[Run, str]) -> None:
            attempt = dispatch.attempts.get(name)
            if attempt and attempt.run is piece[0] and attempt.delivery.cause.id == request.id:
                emit({"run": piece[0].id, "text": piece[1]})

        def on_end(run: dict[str, Any]) -> None:
            if run["signal"] == request.id and not zoo.signals.is_queued(request.id):
                ended.append(run)

        try:
            with zoo.events.text.listening(on_text), zoo.events.run_ended.listening(on_end):
                await zoo.events.until(lambda: ended or (fleet.hold_on(name) and name not in dispatch.attempts))
        except asyncio.CancelledError:
            dispatch.cancel(request.id)
            raise
        if not ended:
            raise ZooError(f"{name} is now {fleet.hold_on(name)}; the request waits in its queue")
        await zoo.db.synced()
        return ended[0]
