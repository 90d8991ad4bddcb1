"""Ends the work whose soul is gone, or whose sender may no longer ask for it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from bridges.authority.grants import Grants
from bridges.exports.store import PREFIX as GUEST
from bridges.host.api import Config
from bridges.host.service import Service
from bridges.peers.envelope import peer_of
from bridges.signals.capability import may_ask
from bus.log import SignalLog
from bus.signal import OPERATOR
from prime.settings.schema import Settings
from zoolib.aio import Bell


@dataclass(eq=False)
class Orphans(Service):
    settings: Config[Settings]
    signals: SignalLog
    grants: Grants
    fail: Callable[[str, str], None]  # Takes the id of a request, and why.

    def __post_init__(self) -> None:
        self._bell = Bell()
        self.grants.listeners.append(self._bell.ring)

    def commit(self) -> None:
        self._bell.ring()

    async def serve(self) -> None:
        while True:
            self._end_all()
            await self._bell.wait()

    def _end_all(self) -> None:
        objection = cache(self._objection)
        for id, sender, receiver in self.signals.requests.with_senders():
            if why := objection(sender, receiver):
                self.fail(id, why)
        for sender, soul in self.signals.notice_queues():
            if peer_of(sender) and objection(sender, soul):
                self.signals.withdraw_notices(sender, soul)

    def _objection(self, sender: str, receiver: str) -> str | None:
        """Say why such work cannot go on. It can if its soul is only switched off, or its grant only spent."""
        souls = self.settings().souls
        if not (receiver in souls or receiver == OPERATOR or peer_of(receiver)):
            return f"there is no longer a soul named {receiver}"
        if peer_of(sender):
            may = may_ask(self.grants.scope(sender, "ask"), receiver)
        else:
            may = not sender.startswith(GUEST) or any(grant.holder == sender for grant in self.grants.all())
        return None if may else f"{sender} may no longer ask {receiver}"
