"""Holds the models' keys, and renews the tokens of subscriptions, which no other process does."""

import asyncio
import hashlib
from contextlib import suppress
from dataclasses import dataclass

from bridges.authority.credentials import Credentials
from bridges.host.alerts import Alerts
from bridges.host.service import Service
from bridges.model.login import SignIns, login_command
from bridges.model.login_tokens import SignIn
from identities.secrets import Mask
from identities.vault import Secrets
from zoolib.clock import Clock

LAST_WAIT_SECONDS = 3  # supervisord kills a Prime that takes five to stop.
ENDED = "sign-in:"  # How the cause of an alert starts.


@dataclass(eq=False)
class Subscriptions(Service):
    clock: Clock
    mask: Mask
    secrets: Secrets
    alerts: Alerts

    def __post_init__(self) -> None:
        self.credentials = Credentials(self.clock)
        self.sign_ins = SignIns(self.secrets, self.configure, self._alert, self.mask, self.clock)

    def configure(self) -> None:
        self.credentials.load(self.secrets)
        stored = set(map(_digest, self.secrets.values()))
        for cause, token in self.alerts.raised_by(ENDED).items():
            if token not in stored:
                self.alerts.clear(cause)

    async def serve(self) -> None:
        """When Prime stops, give a renewal that is under way the time to store its tokens."""
        try:
            await asyncio.Event().wait()
        finally:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.sign_ins.finish(), LAST_WAIT_SECONDS)

    def _alert(self, ended: SignIn) -> None:
        """Tell of a sign-in that its provider has ended, for as long as its access token is the stored one."""
        if ended.tokens.access in self.secrets.values():
            text = f"{ended.flow.title} has ended the sign-in; run {login_command(ended.flow, ended.soul)}"
            self.alerts.hold(
                f"{ENDED}{ended.flow.name}:{ended.soul}", text, fault=True, work=_digest(ended.tokens.access)
            )


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
