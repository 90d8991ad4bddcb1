"""The line to one platform: its adapter's process, kept running, and the messages that wait for it."""

import asyncio
import logging
import sys
from asyncio.subprocess import Process
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from bridges import calling
from bridges.extras import require_extra
from bridges.gateway import EXCHANGE, PLATFORMS, Heard
from bridges.gateway.store import ChatStore
from bridges.ocapn.locators import Peer
from bridges.ocapn.vat import Ref, Vat, methods
from bridges.pipes import PipeConnection, last_words
from bridges.sandboxes import Program
from bus.database import Row
from identities.errors import ZooError
from identities.text import one_line
from identities.waits import nth
from prime.parts.sandboxes import Sandboxing
from prime.tasks import Bell, first

if TYPE_CHECKING:
    from prime.zoo import Zoo

RETRY_SECONDS = (2, 10, 60, 300, 900)
CONNECT_SECONDS = 600
SEND_SECONDS = 120
STEADY_SECONDS = 600  # A process that lived so long starts the retries afresh.
_ENVIRONMENT = {"HERMES_HOME": "/tmp/hermes", "HERMES_DISABLE_LAZY_INSTALLS": "1", "MALLOC_ARENA_MAX": "2"}

log = logging.getLogger(__name__)


class Line:
    def __init__(
        self, zoo: "Zoo", store: ChatStore, platform: str, orders: dict[str, Any], hear: Callable[[str, Heard], None]
    ) -> None:
        """`orders` is all that the process is told: its own settings and secrets."""
        self._zoo, self._store, self._platform, self.orders, self._hear = zoo, store, platform, orders, hear
        self.state, self.fault, self.bell = "connecting", "", Bell()
        self._sender: Ref | None = None
        self.task = zoo.tasks.create_task(self._keep_up())

    async def _keep_up(self) -> None:
        failures = 0
        while True:
            started = self._zoo.clock.steady()
            try:
                why = await self._live()
            except (ZooError, OSError) as error:
                why = str(error)
            except Exception:
                log.exception("the line to %s failed", self._platform)
                why = "it failed inside Prime; see `zoo logs`"
            self.fault = f"The {self._platform} gateway is down: {self._clean(why)}"
            self._zoo.alerts.hold(f"gateway:{self._platform}", self.fault)
            self._become("down")
            failures = 0 if self._zoo.clock.steady() > started + STEADY_SECONDS else failures
            await asyncio.sleep(nth(RETRY_SECONDS, failures))
            failures += 1

    async def _live(self) -> str:
        require_extra("gateway", PLATFORMS[self._platform].library)
        fix = f"`zoo gateway add {self._platform}`"
        for secret in PLATFORMS[self._platform].secrets:
            if not self.orders[secret]:
                raise ZooError(f"its {secret} is not stored; run {fix}")
        command = [sys.executable, "-P", "-m", "souls.hermes.platform_host", self._platform]
        program = Program(command, environment=_ENVIRONMENT, network=True, python=True, scratch_mb=32)
        async with self._zoo.part(Sandboxing).programs.start(program) as process:
            assert process.stderr
            why = await first(last_words(process.stderr), self._carry(process), self._deliver())
        return f"{self._clean(why) or 'its process ended'}. If the token is wrong, give another to {fix}."

    async def _carry(self, process: Process) -> str:
        assert process.stdin and process.stdout
        vat = Vat()
        exchange = vat.spawn(methods({"attach": self._attach, "presence": self._presence, "heard": self._heard}))
        connection = PipeConnection(process.stdout, process.stdin.transport)
        why = await connection.link(vat, Peer(self._platform, "prime"), {EXCHANGE: exchange}.get).serve()
        await asyncio.sleep(5)  # Its own last words say more.
        return why

    def _attach(self, _: object, sender: object) -> bytes:
        self._sender = sender if isinstance(sender, Ref) else None
        return calling.pack(self.orders)

    def _presence(self, packed: object) -> bytes:
        if calling.unpack(packed) is True:
            self.fault = ""
            self._zoo.alerts.clear(f"gateway:{self._platform}")
        self._become("online" if calling.unpack(packed) is True else "connecting")
        return calling.pack(None)

    def _heard(self, packed: object) -> bytes:
        with suppress(ValidationError, ZooError):
            self._hear(self._platform, Heard.model_validate(calling.unpack(packed)))
        return calling.pack(None)

    async def _deliver(self) -> str:
        while await self._zoo.events.until(lambda: self.state == "online", CONNECT_SECONDS):
            message = self._store.next_message(self._platform)
            wait = message["due"] - self._zoo.clock.now() if message else None
            if message and wait is not None and wait <= 0:
                await self._send(message)
            else:
                await self.bell.wait(wait and min(wait, 60))
        return "it does not connect"

    async def _send(self, message: Row) -> None:
        cause = f"gateway:{self._platform}:send"
        try:
            if self._sender is None:
                raise ZooError("its adapter takes no messages")
            async with asyncio.timeout(SEND_SECONDS):
                await calling.call(self._sender, "send", {key: message[key] for key in ("chat", "text", "reply_to")})
        except (ZooError, TimeoutError) as error:
            self._store.settle(message, is_sent=False)
            if message["tries"]:
                why = self._clean(str(error)) or "no answer in time"
                self._zoo.alerts.hold(cause, f"A message does not go out by {self._platform}: {why}", seconds=86400)
        else:
            self._store.settle(message, is_sent=True)
            self._zoo.audit.record("prime", "call", "gateway", "send", f"to {self._platform} chat {message['chat']}")

    def _become(self, state: str) -> None:
        self.state = state
        self.bell.ring()
        self._zoo.events.changed.publish(None)

    def _clean(self, untrusted: str) -> str:
        return one_line(self._zoo.mask(untrusted), 400).rstrip(".")
