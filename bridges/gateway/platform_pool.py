"""Runs an adapter for each chat platform that is in use, and queues the messages that go out through them."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

from bridges.authority.audit import Audit
from bridges.gateway.adapter import Listener, PlatformAdapter
from bridges.gateway.api import AdapterState
from bridges.gateway.pieces import length, split
from bridges.gateway.platforms import PLATFORMS, AdapterConfig, secret_name
from bridges.gateway.settings import ChatSettings
from bridges.gateway.store import Chat, ChatStore
from bridges.host.alerts import Alerts
from bridges.host.api import Souls
from bridges.host.delivery import Attachment
from bridges.host.events import Events
from bridges.host.sandboxes import Sandboxes
from identities.secrets import Mask
from identities.vault import Secrets
from zoolib.clock import Clock


@dataclass(eq=False)
class PlatformPool:
    clock: Clock
    tasks: asyncio.TaskGroup
    events: Events
    alerts: Alerts
    mask: Mask
    secrets: Secrets
    audit: Audit
    sandboxes: Sandboxes
    souls: Souls
    store: ChatStore

    def __post_init__(self) -> None:
        self._adapters: dict[str, PlatformAdapter] = {}

    def connect(self, chats: Mapping[str, ChatSettings], listener: Listener) -> None:
        """Start and stop adapters so that they match `chats`.

        A paused Zoo leaves its platforms alone: it may be a restored copy of one that still runs.
        """
        if self.souls.paused:
            self.store.forget_newest()
        wanted = {} if self.souls.paused else {name: self._config(name, chat) for name, chat in chats.items()}
        for platform in [name for name, adapter in self._adapters.items() if adapter.config != wanted.get(name)]:
            self._adapters.pop(platform).task.cancel()
        for platform in wanted.keys() - self._adapters.keys():
            self._adapters[platform] = PlatformAdapter(
                platform,
                wanted[platform],
                listener,
                self.clock,
                self.tasks,
                self.events,
                self.alerts,
                self.mask,
                self.audit,
                self.sandboxes,
                self.store,
            )

    def clear_alerts(self, platforms: Iterable[str]) -> None:
        for platform in platforms:
            self.alerts.clear(f"gateway:{platform}")

    def state_of(self, platform: str) -> AdapterState:
        return self._adapters[platform].state if platform in self._adapters else "paused"

    def fault_of(self, platform: str) -> str:
        return self._adapters[platform].fault if platform in self._adapters else ""

    def send(self, chat: Chat, texts: Sequence[str], reply_to: str | None = None, heading: str = "") -> None:
        """Mask messages of Markdown, and queue them for a chat in pieces that fit. A `heading` opens each piece."""
        opening = self.mask(heading) + "\n\n" if heading else ""
        room = PLATFORMS[chat["platform"]].piece_chars - length(opening)
        pieces = [piece for text in texts for piece in split(self.mask(text), room)]
        for piece in [""] if heading and not pieces else pieces:
            self.store.enqueue(chat, (opening + piece).rstrip(), reply_to)
            reply_to = reply_to if chat["platform"] == "qq" else None  # QQ limits messages that answer none.
        self._wake(chat)

    def send_files(self, chat: Chat, files: Sequence[Attachment], place: str) -> None:
        """Queue files. For one that the platform does not take, the chat is told its `place`."""
        for file in files:
            fallback = f"`{file.name.replace('`', ' ')}` could not be sent here. {place}"
            if 0 < len(file.content) <= PLATFORMS[chat["platform"]].file_bytes:
                self.store.enqueue_file(chat, file, fallback)
            else:
                self.store.enqueue(chat, fallback, None)
        self._wake(chat)

    def adapter_of(self, chat: Chat) -> PlatformAdapter | None:
        return self._adapters.get(chat["platform"])

    def _wake(self, chat: Chat) -> None:
        if adapter := self.adapter_of(chat):
            adapter.bell.ring()

    def _config(self, platform: str, chat: ChatSettings) -> AdapterConfig:
        secrets = {name: self.secrets.get(secret_name(platform, name)) for name in PLATFORMS[platform].secrets}
        return AdapterConfig(account=chat.account, port=chat.port, url=chat.url) | cast(AdapterConfig, secrets)
