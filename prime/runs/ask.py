"""The operator asks a soul, or runs its duty, and waits."""

from dataclasses import dataclass

from bridges.authority.grants import Grants
from bridges.host.api import Config, OnText
from bridges.host.messages import Json, RunRecord, RunSummary
from bridges.host.service import Service
from bridges.model.service import Models
from bridges.peers.policy import PeerPolicy
from prime.broker.router import Router
from prime.control.api import ModelTest, RunApi
from prime.runs.dispatch import Dispatcher
from prime.settings.schema import Settings
from prime.supervision.fleet import Fleet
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

    async def ask(self, soul: str, text: str, emit: OnText, thread: str | None = None) -> RunSummary:
        if not text.strip():
            raise UsageError("the question is empty")
        if "@" in soul:
            return await self.policy.request(soul, {"text": text}, thread)
        name = self.settings().soul_named(soul)
        self.fleet.require_free(name)
        self.models.require_for_question(name)
        return await self._request(name, {"text": text}, emit, thread)

    async def test_model(self, soul: str | None = None) -> ModelTest:
        able = (
            name for name in self.settings().fleet if self.grants.scope(name, "model") and not self.fleet.hold_on(name)
        )
        usual = sorted(able, key=lambda name: bool(self.settings().souls[name].model.model_fields_set))
        name = self.settings().soul_named(soul or next(iter([*usual, *self.settings().fleet]), ""))
        self.fleet.require_free(name)
        self.models.require_usable(name)
        self.models.forget()
        run = await self._request(name, {"text": "A test of the model.", "model_test": True}, lambda event: None, None)
        return {**run, **await self.models.account(name)}

    async def run_duty(self, soul: str, data: Json | None = None) -> RunSummary:
        if "@" in soul:
            return await self.policy.request(soul, (data or {}) | {"duty": True}, None)
        name = self.settings().soul_named(soul)
        self.fleet.require_free(name)
        return await self._request(name, (data or {}) | {"duty": True}, lambda event: None, None)

    async def _request(self, name: str, data: Json, emit: OnText, thread: str | None) -> RunRecord:
        return await self.dispatcher.follow(self.router.from_operator("request", name, data, thread), emit)
