"""Holds the models' keys, and renews the tokens of subscriptions, which no other process does."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from bridges.authority.credentials import Credentials
from bridges.host.service import Service
from bridges.model.login import SignIns
from identities.secrets import Mask
from identities.vault import Secrets
from zoolib.clock import Clock

LAST_WAIT_SECONDS = 3  # supervisord kills a Prime that takes five to stop.


@dataclass(eq=False)
class Subscriptions(Service):
    clock: Clock
    mask: Mask
    secrets: Secrets

    def __post_init__(self) -> None:
        self.credentials = Credentials(self.clock)
        self.sign_ins = SignIns(self.secrets, self.configure, self.mask, self.clock)

    def configure(self) -> None:
        self.credentials.load(self.secrets)

    async def serve(self) -> None:
        """When Prime stops, give a renewal that is under way the time to store its tokens."""
        try:
            await asyncio.Event().wait()
        finally:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.sign_ins.finish(), LAST_WAIT_SECONDS)
