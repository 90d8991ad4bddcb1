"""Runs an adapter for each chat platform that is in use, and queues the messages that go out through them."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import cast

from bridges.authority.audit import Audit
from bridges.gateway.adapter import Hear, PlatformAdapter
from bridges.gateway.api import AdapterState
from bridges.gateway.platforms import PLATFORMS, AdapterConfig, secret_name
from bridges.gateway.settings import ChatSettings
from bridges.gateway.store import Chat, ChatStore
from bridges.host.alerts import Alerts
from bridges.host.api import Souls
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

    def connect(self, chats: Mapping[str, ChatSettings], hear: Hear) -> None:
        """Start and stop adapters so that they match `chats`.

        A paused Zoo leaves its platforms alone: it may be a restored copy of one that still runs.
        """
        wanted = {} if self.souls.paused else {name: self._config(name, chat) for name, chat in chats.items()}
        for platform in [name for name, adapter in self._adapters.items() if adapter.config != wanted.get(name)]:
            self._adapters.pop(platform).task.cancel()
        for platform in wanted.keys() - self._adapters.keys():
            self._adapters[platform] = PlatformAdapter(
                platform,
                wanted[platform],
                hear,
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

    def send(self, chat: Chat, texts: list[str], reply_to: str | None = None) -> None:
        """Mask messages and queue them for a chat."""
        for text in texts:
            self.store.enqueue(chat, self.mask(text), reply_to)
        if adapter := self._adapters.get(chat["platform"]):
            adapter.bell.ring()

    def _config(self, platform: str, chat: ChatSettings) -> AdapterConfig:
        secrets = {name: self.secrets.get(secret_name(platform, name)) for name in PLATFORMS[platform].secrets}
        return AdapterConfig(account=chat.account, port=chat.port, url=chat.url) | cast(AdapterConfig, secrets)
