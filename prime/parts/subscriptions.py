"""Renews the tokens of a model's subscription, which no other process does."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

from bridges.model.login import SignIns
from prime.part import Part
from prime.parts.keyring import Keyring

if TYPE_CHECKING:
    from prime.zoo import Zoo

LAST_WAIT_SECONDS = 3  # supervisord kills a Prime that takes five to stop.


class Subscriptions(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        self.sign_ins = SignIns(zoo.roots.secret_store(), lambda: zoo.secrets, self._read_again, zoo.mask, zoo.clock)

    async def serve(self) -> None:
        """When Prime stops, give a renewal that is under way the time to store its tokens."""
        try:
            await asyncio.Event().wait()
        finally:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.sign_ins.finish(), LAST_WAIT_SECONDS)

    def _read_again(self) -> None:
        self.zoo.secrets = self.zoo.roots.secret_store().read()
        self.zoo.mask.learn(self.zoo.secrets.values())
        self.zoo.part(Keyring).reload()
