"""Keeps one platform's adapter running in its sandbox, and hands it the messages that wait."""

import asyncio
import logging
import sys
from asyncio.subprocess import Process
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from pydantic import ValidationError

from bridges.authority.audit import Audit
from bridges.gateway.api import AdapterState
from bridges.gateway.platforms import EXCHANGE, PLATFORMS, AdapterConfig, Heard
from bridges.gateway.store import ChatStore, Outgoing
from bridges.host import calling
from bridges.host.alerts import Alerts
from bridges.host.events import Events
from bridges.host.extras import require_extra
from bridges.host.pipes import PipeConnection, last_words
from bridges.host.sandboxes import Program, Sandboxes
from bridges.ocapn.locators import Peer
from bridges.ocapn.vat import Ref, Vat, methods
from identities.secrets import Mask
from zoolib.aio import Bell, first
from zoolib.backoff import nth
from zoolib.clock import Clock
from zoolib.errors import ZooError
from zoolib.text import one_line

RETRY_SECONDS = (2, 10, 60, 300, 900)
CONNECT_SECONDS = 600
SEND_SECONDS = 120
STEADY_SECONDS = 600  # A process that lived so long starts the retries afresh.
_ENVIRONMENT = {"HERMES_HOME": "/tmp/hermes", "HERMES_DISABLE_LAZY_INSTALLS": "1", "MALLOC_ARENA_MAX": "2"}

Hear = Callable[[str, Heard], None]  # Takes the platform too.

log = logging.getLogger(__name__)


@dataclass(eq=False)
class PlatformAdapter:
    platform: str
    config: AdapterConfig
    hear: Hear
    clock: Clock
    tasks: asyncio.TaskGroup
    events: Events
    alerts: Alerts
    mask: Mask
    audit: Audit
    sandboxes: Sandboxes
    store: ChatStore

    def __post_init__(self) -> None:
        self.state: AdapterState = "connecting"
        self.fault, self.bell = "", Bell()
        self._sender: Ref | None = None
        self.task = self.tasks.create_task(self._keep_running())

    async def _keep_running(self) -> None:
        failures = 0
        while True:
            started = self.clock.steady()
            try:
                why = await self._run_process()
            except (ZooError, OSError) as error:
                why = str(error)
            except Exception:
                log.exception("the adapter of %s failed", self.platform)
                why = "it failed inside Prime; see `zoo logs`"
            self.fault = f"The {self.platform} gateway is down: {self._clean(why)}"
            self.alerts.hold(f"gateway:{self.platform}", self.fault)
            self._become("down")
            failures = 0 if self.clock.steady() > started + STEADY_SECONDS else failures
            await asyncio.sleep(nth(RETRY_SECONDS, failures))
            failures += 1

    async def _run_process(self) -> str:
        """Run the adapter's process until it ends, and say why it did."""
        require_extra("gateway", PLATFORMS[self.platform].library)
        fix = f"`zoo gateway add {self.platform}`"
        for secret in PLATFORMS[self.platform].secrets:
            if not self.config.get(secret):
                raise ZooError(f"its {secret} is not stored; run {fix}")
        command = [sys.executable, "-P", "-m", "souls.hermes.platform_host", self.platform]
        program = Program(command, environment=_ENVIRONMENT, network=True, python=True, scratch_mb=32)
        async with self.sandboxes.start(program) as process:
            assert process.stderr
            why = await first(last_words(process.stderr), self._serve_link(process), self._deliver())
        return f"{self._clean(why) or 'its process ended'}. If the token is wrong, give another to {fix}."

    async def _serve_link(self, process: Process) -> str:
        assert process.stdin and process.stdout
        vat = Vat()
        exchange = vat.spawn(methods({"attach": self._attach, "presence": self._presence, "heard": self._heard}))
        connection = PipeConnection(process.stdout, process.stdin.transport)
        why = await connection.link(vat, Peer(self.platform, "prime"), {EXCHANGE: exchange}.get).serve()
        await asyncio.sleep(5)  # Its own last words say more.
        return why

    def _attach(self, _: object, sender: object) -> bytes:
        self._sender = sender if isinstance(sender, Ref) else None
        return calling.pack(self.config)

    def _presence(self, packed: object) -> bytes:
        if calling.unpack(packed) is True:
            self.fault = ""
            self.alerts.clear(f"gateway:{self.platform}")
        self._become("online" if calling.unpack(packed) is True else "connecting")
        return calling.pack(None)

    def _heard(self, packed: object) -> bytes:
        with suppress(ValidationError, ZooError):
            self.hear(self.platform, Heard.model_validate(calling.unpack(packed)))
        return calling.pack(None)

    async def _deliver(self) -> str:
        while await self.events.until(lambda: self.state == "online", CONNECT_SECONDS):
            message = self.store.next_message(self.platform)
            wait = message["due"] - self.clock.now() if message else None
            if message and wait is not None and wait <= 0:
                await self.store.synced()  # Or a power cut could undo a run that the chat has heard of.
                await self._send(message)
            else:
                await self.bell.wait(wait and min(wait, 60))
        return "it does not connect"

    async def _send(self, message: Outgoing) -> None:
        cause = f"gateway:{self.platform}:send"
        try:
            if self._sender is None:
                raise ZooError("its adapter takes no messages")
            arguments = {"chat": message["chat"], "text": message["text"], "reply_to": message["reply_to"]}
            async with asyncio.timeout(SEND_SECONDS):
                await calling.call(self._sender, "send", arguments)
        except (ZooError, TimeoutError) as error:
            self.store.settle(message, is_sent=False)
            if message["tries"]:
                why = self._clean(str(error)) or "no answer in time"
                self.alerts.hold(cause, f"A message does not go out by {self.platform}: {why}", seconds=86400)
        else:
            self.store.settle(message, is_sent=True)
            self.audit.record("prime", "call", "gateway", "send", f"to {self.platform} chat {message['chat']}")

    def _become(self, state: AdapterState) -> None:
        self.state = state
        self.bell.ring()
        self.events.changed.publish(None)

    def _clean(self, untrusted: str) -> str:
        return one_line(self.mask(untrusted), 400).rstrip(".")
