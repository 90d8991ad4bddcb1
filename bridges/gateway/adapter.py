"""Keeps one platform's adapter running in its sandbox, and hands it the messages that wait."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Protocol, cast

from pydantic import ValidationError

from bridges.authority.audit import Audit
from bridges.gateway.api import AdapterState
from bridges.gateway.platforms import LINK_LIMITS, PLATFORMS, AdapterConfig, Edit, Heard, Sending
from bridges.gateway.store import Chat, ChatStore, Outgoing
from bridges.host import calling
from bridges.host.alerts import Alerts
from bridges.host.attachments import FORWARDED
from bridges.host.delivery import Attachment
from bridges.host.events import Events
from bridges.host.extras import require_extra
from bridges.host.sandboxes import Sandboxes
from bridges.host.workers import keep_running, run_worker, worker_program
from bridges.ocapn.vat import Behaviour, Ref
from identities.secrets import Mask
from zoolib.aio import Bell
from zoolib.clock import Clock
from zoolib.errors import ZooError
from zoolib.text import one_line

CONNECT_SECONDS = 600
SEND_SECONDS = 120
PASSING_SECONDS = 10  # For a line of progress or a typing sign.
_ENVIRONMENT = {"HERMES_HOME": "/tmp/hermes", "HERMES_DISABLE_LAZY_INSTALLS": "1"}


class Listener(Protocol):
    def wants(self, platform: str, heard: Heard) -> bool:
        """Say whether the files of a message are to be fetched."""

    def hear(self, platform: str, heard: Heard, files: Sequence[Attachment]) -> None: ...


@dataclass(eq=False)
class PlatformAdapter:
    platform: str
    config: AdapterConfig
    listener: Listener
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
        self._lines: dict[int, str | None] = {}  # Those that are awaited, each with its id once it is sent.
        self._settled = Bell()
        self.task = self.tasks.create_task(keep_running(self._run_process, self._report_down, self.clock))

    async def show_typing(self, chat: Chat) -> None:
        with suppress(ZooError):
            await self._call("typing", chat["chat"], seconds=PASSING_SECONDS)

    async def show_line(self, chat: Chat, text: str, id: str | None) -> str | None:
        """Send a silent line, or with an `id` edit it. Give its id, or None if it is not shown."""
        if id:
            with suppress(ZooError):
                await self._call("edit", Edit(chat=chat["chat"], id=id, text=text), seconds=PASSING_SECONDS)
            return id
        is_free = self.state == "online" and not self.store.has_waiting(chat)
        return await self._send_line(chat, text) if is_free else None

    async def _send_line(self, chat: Chat, text: str) -> str | None:
        """Queue it like any message. Else one of unknown fate could pass for the next message's earlier try."""
        self._lines[key := self.store.enqueue(chat, text, None, is_silent=True)] = None
        self.bell.ring()
        try:
            while self.store.has_line(key):
                await self._settled.wait(PASSING_SECONDS)
            return self._lines[key]
        finally:
            del self._lines[key]

    def _report_down(self, why: str) -> None:
        self.fault = f"The {self.platform} gateway is down: {self._clean(why)}"
        self.alerts.hold(f"gateway:{self.platform}", self.fault)
        self._become("down")

    async def _run_process(self) -> str:
        """Run the adapter's process until it ends, and say why it did."""
        require_extra("gateway", PLATFORMS[self.platform].library)
        fix = f"`zoo gateway add {self.platform}`"
        for secret in PLATFORMS[self.platform].secrets:
            if not self.config.get(secret):
                raise ZooError(f"its {secret} is not stored; run {fix}")
        program = worker_program("souls.hermes.platform_host", self.platform)
        program = replace(program, environment={**program.environment, **_ENVIRONMENT}, network=True)
        served = {"config": self._config, "presence": self._presence, "wants": self._wants, "heard": self._heard}
        why = await run_worker(self.sandboxes, program, cast(dict[str, Behaviour], served), self._deliver, LINK_LIMITS)
        return f"{self._clean(why) or 'its process ended'}. If the token is wrong, give another to {fix}."

    def _config(self, _: object) -> bytes:
        return calling.pack(self.config)

    def _presence(self, packed: object) -> bytes:
        if calling.unpack(packed) is True:
            self.fault = ""
            self.alerts.clear(f"gateway:{self.platform}")
        self._become("online" if calling.unpack(packed) is True else "connecting")
        return calling.pack(None)

    def _wants(self, packed: object) -> bytes:
        return calling.pack(self.listener.wants(self.platform, Heard.model_validate(calling.unpack(packed))))

    async def _heard(self, packed: object, *contents: object) -> bytes:
        """Take a message, and return once it is on the disk: the platform may then forget it."""
        with suppress(ValidationError, ZooError):
            heard = Heard.model_validate(calling.unpack(packed))
            named = zip(heard.files, contents, strict=False)
            files = [Attachment(name, data, heard.is_forwarded) for name, data in named if isinstance(data, bytes)]
            if heard.is_forwarded and heard.text.strip():  # Another's words are no command, correction or answer.
                text = heard.text.encode(errors="replace")
                files.append(Attachment(FORWARDED, text, is_forwarded=True, has_known_links=not heard.may_be_ours))
                heard.text = ""
            self.listener.hear(self.platform, heard, files)
        await self.store.synced()
        return calling.pack(None)

    async def _deliver(self, sender: Ref) -> str:
        self._sender = sender
        while await self.events.until(lambda: self.state == "online", CONNECT_SECONDS):
            message = self.store.next_message(self.platform)
            wait = message["due"] - self.clock.now() if message else None
            if message and wait is not None and wait <= 0:
                await self._send(message)
                self._settled.ring()
            else:
                await self.bell.wait(wait and min(wait, 60))
        return "it does not connect"

    async def _send(self, message: Outgoing) -> None:
        after, content = self.store.begin_try(message)
        await self.store.synced()  # Or a power cut could undo a run that the chat has heard of.
        sending = Sending(
            key=message["id"],
            chat=message["chat"],
            text=message["text"],
            reply_to=message["reply_to"],
            is_silent=bool(message["is_silent"]),
            is_repeat=message["after"] is not None,
            after=after,
        )
        try:
            id = await self._call("send", sending, *([] if content is None else [content]), seconds=SEND_SECONDS)
        except ZooError as error:
            self.store.settle(message, is_sent=False)
            if message["tries"]:
                text = f"A message does not go out by {self.platform}: {self._clean(str(error))}"
                self.alerts.hold(f"gateway:{self.platform}:send", text, seconds=86400)
        else:
            self.store.settle(message, is_sent=True, sent_as=id)
            if message["is_silent"] and message["id"] in self._lines:
                self._lines[message["id"]] = id
            self.audit.record("prime", "call", "gateway", "send", f"to {self.platform} chat {message['chat']}")

    async def _call(self, method: str, arguments: object, *contents: bytes, seconds: float) -> str:
        if self._sender is None or self.state != "online":
            raise ZooError("its adapter takes no messages")
        try:
            async with asyncio.timeout(seconds):
                return str(await calling.call(self._sender, method, arguments, *contents))
        except TimeoutError:
            raise ZooError("no answer in time") from None

    def _become(self, state: AdapterState) -> None:
        self.state = state
        self.bell.ring()
        self.events.changed.publish(None)

    def _clean(self, untrusted: str) -> str:
        return one_line(self.mask(untrusted), 400).rstrip(".")
