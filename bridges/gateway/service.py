"""Pairs senders on chat platforms, and hears them. A paired sender is the operator; nobody else gets any answer."""

import asyncio
import hmac
import json
import logging
import re
import secrets
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from bridges.authority.audit import Audit
from bridges.authority.commands import FRESH_SECONDS, Command
from bridges.dataspace.service import Publisher
from bridges.dataspace.space import Fact
from bridges.gateway.adapter import Listener
from bridges.gateway.api import GatewayApi, GatewayStatus, PairedSender, Presence
from bridges.gateway.commands import ChatCommands, help_for
from bridges.gateway.pieces import unlinked
from bridges.gateway.platform_pool import PlatformPool
from bridges.gateway.platforms import PLATFORMS, Heard
from bridges.gateway.settings import ChatSettings, GatewaySettings
from bridges.gateway.store import ChatStore, Pair
from bridges.host.api import Config
from bridges.host.delivery import Attachment
from bridges.host.events import Events
from bridges.host.service import Service
from bus.signal import OPERATOR
from identities.secrets import Mask
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import UsageError, ZooError, suggestion
from zoolib.text import to_json

CODE_SECONDS = 600
MAX_AT_ONCE = 16
STRANGER_SECONDS = 60  # Strangers get one entry of the audit log in this time, so that they cannot fill it.
_IN_SETTINGS = "named in zoo.toml"  # In place of the name of a sender whom the settings pair.
_PAIRING = re.compile(r"\s*/?(?:pair|start)\s+([0-9a-f]{16})[\s.]*", re.IGNORECASE)

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Gateway(Service, GatewayApi, Publisher, Listener):
    settings: Config[GatewaySettings]
    db: Database
    clock: Clock
    tasks: asyncio.TaskGroup
    events: Events
    mask: Mask
    audit: Audit
    store: ChatStore
    platforms: PlatformPool
    commands: ChatCommands

    def __post_init__(self) -> None:
        self._chats: dict[str, ChatSettings] = {}
        self._codes: dict[str, tuple[str, float]] = {}
        self._obeying: dict[asyncio.Task[None], tuple[str, str]] = {}
        self._last_stranger: dict[str, float] = defaultdict(lambda: -float("inf"))
        self.events.changed.listen(self._on_change)

    def configure(self) -> None:
        self._chats = self.settings().platforms
        self.platforms.clear_alerts(PLATFORMS.keys() - self._chats.keys())
        self.platforms.connect(self._chats, self)

    def commit(self) -> None:
        """Pair each `operator` of the settings, and unpair one that they name no longer."""
        named = {(platform, chat.operator) for platform, chat in self._chats.items() if chat.operator}
        for pair in self.store.pairs():
            if pair["name"] == _IN_SETTINGS and (pair["platform"], pair["sender"]) not in named:
                self._unpair(pair)
        for platform, user in named:
            if not self.store.pair_of(platform, user):
                self._admit(platform, Heard(id="0", sender=user, chat=user, name=_IN_SETTINGS, text="", written=0))

    async def serve(self) -> None:
        """Take up the commands that were cut by the end of the last Prime."""
        for pair in self.store.pairs():
            for message, stored in self.store.unanswered(pair, max(pair["since"], self.clock.now() - FRESH_SECONDS)):
                self._start(pair, message, Command(**json.loads(stored)), is_resumed=True)

    async def published(self) -> list[Fact]:
        return [{"kind": "presence", **self._presence(platform)} for platform in self._chats]

    async def prune(self, before: float) -> None:
        self.store.forget_heard(self.clock.now() - 2 * FRESH_SECONDS)

    async def gateways(self) -> list[GatewayStatus]:
        return [
            {
                **self._presence(platform),
                "soul": chat.soul,
                "fault": self.platforms.fault_of(platform),
                "senders": [
                    PairedSender(sender=pair["sender"], name=pair["name"], since=pair["since"])
                    for pair in self.store.pairs(platform)
                ],
            }
            for platform, chat in self._chats.items()
        ]

    async def gateway_code(self, platform: str) -> str:
        if platform not in self._chats:
            raise UsageError(f"there is no such gateway; add it with `zoo gateway add {platform[:20]}`")
        self._codes[platform] = (code := secrets.token_hex(8)), self.clock.steady() + CODE_SECONDS
        return code

    async def gateway_unpair(self, platform: str, sender: str | None = None) -> None:
        pairs = {pair["sender"]: pair for pair in self.store.pairs(platform)}
        if sender is not None and sender not in pairs:
            raise UsageError(f"{sender[:60]!r} is not paired on {platform}. {suggestion(sender[:60], pairs)}")
        if platform in self._chats and sender == self._chats[platform].operator:
            raise UsageError(f"zoo.toml pairs {sender}; run `zoo config unset gateway.{platform}.operator`")
        for name in pairs if sender is None else [sender]:
            self._unpair(pairs[name])
        await self.db.synced()

    def _unpair(self, pair: Pair) -> None:
        with self.db.transaction():
            self.store.unpair(pair)
            self.commands.withdraw(pair)
        self.audit.record(OPERATOR, "revoked", "gateway", detail=f"{pair['platform']} sender {pair['sender']}")
        for task in [task for task, by in self._obeying.items() if by == (pair["platform"], pair["sender"])]:
            task.cancel()

    def _presence(self, platform: str) -> Presence:
        paired = len(self.store.pairs(platform))
        return {"platform": platform, "state": self.platforms.state_of(platform), "paired": paired}

    def wants(self, platform: str, heard: Heard) -> bool:
        pair = self.store.pair_of(platform, heard.sender)
        return pair is not None and pair["chat"] == heard.chat and not self.store.was_heard(platform, heard)

    def hear(self, platform: str, heard: Heard, files: Sequence[Attachment]) -> None:
        pair = self.store.pair_of(platform, heard.sender)
        if (given := _PAIRING.fullmatch(heard.text)) and self._takes_code(platform, given[1].lower()):
            self._pair(platform, heard)
        elif pair is None or pair["chat"] != heard.chat:
            self._note_stranger(platform, heard)
        elif not given:
            with self.db.transaction():  # A question is heard and queued together, or neither.
                if self.store.is_new(platform, heard):
                    self._take(pair, heard, files)

    def _take(self, pair: Pair, heard: Heard, files: Sequence[Attachment]) -> None:
        if len(self._obeying) >= MAX_AT_ONCE:
            busy = f"{MAX_AT_ONCE} messages wait for an answer already; send that again later."
            self.platforms.send(pair, [busy], heard.id)
            return
        with self._telling_failure(pair, heard.id), self.db.transaction():
            if command := self.commands.take(pair, heard, files, self._chats[pair["platform"]].soul):
                if not command.request:  # A request is stored already.
                    self.store.note_command(pair, heard.id, to_json(self.mask.within(command._asdict())))
                self.db.after_commit(lambda: self._start(pair, heard.id, command))

    def _start(self, pair: Pair, message: str, command: Command, *, is_resumed: bool = False) -> None:
        task = self.tasks.create_task(self._obey(pair, message, command, is_resumed))
        self._obeying[task] = pair["platform"], pair["sender"]
        task.add_done_callback(self._obeying.pop)

    def _takes_code(self, platform: str, given: str) -> bool:
        code, until = self._codes.get(platform, ("", 0.0))
        return self.clock.steady() < until and hmac.compare_digest(given, code) and bool(self._codes.pop(platform))

    def _admit(self, platform: str, heard: Heard) -> None:
        self.store.pair(platform, heard)
        self.audit.record(OPERATOR, "granted", "gateway", detail=f"{platform} sender {heard.sender} ({heard.name})")

    def _pair(self, platform: str, heard: Heard) -> None:
        self._admit(platform, heard)
        welcome = f"You are paired with the Zoo.\n{help_for(self._chats[platform].soul)}"
        self.platforms.send({"platform": platform, "chat": heard.chat}, [welcome], heard.id)
        self.events.changed.publish(None)

    def _note_stranger(self, platform: str, heard: Heard) -> None:
        if (now := self.clock.steady()) >= self._last_stranger[platform] + STRANGER_SECONDS:
            self._last_stranger[platform] = now
            self.audit.record(f"gateway:{platform}", "denied", "gateway", detail=f"{heard.sender} is not paired")

    async def _obey(self, pair: Pair, message: str, command: Command, is_resumed: bool) -> None:
        with self._telling_failure(pair, message):
            await self.db.synced()  # On the disk as heard before it is obeyed, so it is never taken for a new one.
            self._answer(pair, message, await self.commands.answer(command, is_resumed=is_resumed))

    def _answer(self, pair: Pair, message: str, texts: list[str]) -> None:
        with self.db.transaction():
            self.store.note_command(pair, message, None)
            self.platforms.send(pair, texts, message)

    @contextmanager
    def _telling_failure(self, pair: Pair, message: str) -> Iterator[None]:
        try:
            yield
        except ZooError as error:
            self._answer(pair, message, unlinked(f"That failed: {self.mask(str(error))}"))
        except Exception:
            log.exception("a message by %s failed", pair["platform"])
            self._answer(pair, message, ["That failed inside Prime; see `zoo logs`."])

    def _on_change(self, _: None) -> None:
        """Follow a pause or its end."""
        if self._chats:
            self.platforms.connect(self._chats, self)
