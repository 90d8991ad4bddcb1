"""The chat platforms of zoo.toml. A paired sender is the operator; nobody else is heard, or gets any answer."""

import asyncio
import hmac
import logging
import re
import secrets
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from bridges.authority.approvals import Approvals
from bridges.authority.audit import Audit
from bridges.authority.commands import FRESH_SECONDS
from bridges.dataspace.space import Fact
from bridges.gateway import commands as talk
from bridges.gateway.adapter import Adapter
from bridges.gateway.api import GatewayApi
from bridges.gateway.platforms import PLATFORMS, Heard, secret_name
from bridges.gateway.settings import ChatSettings, GatewaySettings
from bridges.gateway.store import ChatStore
from bridges.host.alerts import Alerts
from bridges.host.api import Config, Roster, Souls
from bridges.host.events import Events
from bridges.host.messages import Alert, RunRecord
from bridges.host.sandboxes import Sandboxes
from bridges.host.service import Service
from bus.signal import OPERATOR
from identities.secrets import Mask
from identities.vault import Secrets
from zoolib.clock import Clock
from zoolib.database import Database, Row
from zoolib.errors import UsageError, ZooError, suggestion
from zoolib.text import visible

CODE_SECONDS = 600
MAX_AT_ONCE = 16
STRANGER_SECONDS = 60  # Strangers get one entry of the audit log in this time, so that they cannot fill it.
_PAIRING = re.compile(r"\s*/?(?:pair|start)\s+([0-9a-f]{16})[\s.]*", re.IGNORECASE)

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Gateway(Service, GatewayApi):
    settings: Config[GatewaySettings]
    roster: Config[Roster]
    db: Database
    clock: Clock
    tasks: asyncio.TaskGroup
    events: Events
    alerts: Alerts
    mask: Mask
    secrets: Secrets
    audit: Audit
    approvals: Approvals
    sandboxes: Sandboxes
    souls: Souls
    commands: talk.ChatCommands

    def __post_init__(self) -> None:
        self._store = ChatStore(self.db, self.clock)
        self._chats: dict[str, ChatSettings] = {}
        self._lines: dict[str, Adapter] = {}
        self._codes: dict[str, tuple[str, float]] = {}
        self._obeying: dict[asyncio.Task[None], tuple[str, str]] = {}
        self._last_stranger: dict[str, float] = defaultdict(lambda: -float("inf"))
        self.events.alert.listen(self._tell_alert)
        self.events.run_ended.listen(self._tell_later_answer)
        self.events.changed.listen(self._on_change)

    def configure(self) -> None:
        self._chats = self.settings().platforms
        for platform in PLATFORMS.keys() - self._chats.keys():
            self.alerts.clear(f"gateway:{platform}")
        self._connect()

    async def published(self) -> list[Fact]:
        return [{"kind": "presence", **self._presence(platform)} for platform in self._chats]

    async def prune(self, before: float) -> None:
        self._store.forget_heard(self.clock.now() - 2 * FRESH_SECONDS)

    async def gateways(self) -> list[Row]:
        def about(platform: str) -> Row:
            senders = [{key: pair[key] for key in ("sender", "name", "since")} for pair in self._store.pairs(platform)]
            return {"fault": self._lines[platform].fault if platform in self._lines else "", "senders": senders}

        return [self._presence(name) | {"soul": chat.soul} | about(name) for name, chat in self._chats.items()]

    async def gateway_code(self, platform: str) -> str:
        if platform not in self._chats:
            raise UsageError(f"there is no such gateway; add it with `zoo gateway add {platform[:20]}`")
        self._codes[platform] = (code := secrets.token_hex(8)), self.clock.steady() + CODE_SECONDS
        return code

    async def gateway_unpair(self, platform: str, sender: str | None = None) -> None:
        pairs = {pair["sender"]: pair for pair in self._store.pairs(platform)}
        if sender is not None and sender not in pairs:
            raise UsageError(f"{sender[:60]!r} is not paired on {platform}. {suggestion(sender[:60], pairs)}")
        for name in pairs if sender is None else [sender]:
            self._store.unpair(pairs[name])
            self.audit.record(OPERATOR, "revoked", "gateway", detail=f"{platform} sender {name}")
            for task in [task for task, by in self._obeying.items() if by == (platform, name)]:
                task.cancel()
        await self.db.synced()

    def _presence(self, platform: str) -> Row:
        state = self._lines[platform].state if platform in self._lines else "paused"
        return {"platform": platform, "state": state, "paired": len(self._store.pairs(platform))}

    def _connect(self) -> None:
        """A paused Zoo leaves its platforms alone: it may be a restored copy of one that still runs."""
        wanted = {} if self.souls.paused else {name: self._orders(name) for name in self._chats}
        for platform in [name for name, line in self._lines.items() if line.orders != wanted.get(name)]:
            self._lines.pop(platform).task.cancel()
        for platform in wanted.keys() - self._lines.keys():
            self._lines[platform] = Adapter(
                self._store,
                platform,
                wanted[platform],
                self._hear,
                self.clock,
                self.tasks,
                self.events,
                self.alerts,
                self.mask,
                self.audit,
                self.sandboxes,
            )

    def _orders(self, platform: str) -> dict[str, Any]:
        stored = {name: self.secrets.get(secret_name(platform, name)) for name in PLATFORMS[platform].secrets}
        return self._chats[platform].model_dump(include={"account", "port", "url"}) | stored

    def _hear(self, platform: str, heard: Heard) -> None:
        pair = self._store.pair_of(platform, heard.sender)
        if (given := _PAIRING.fullmatch(heard.text)) and self._takes_code(platform, given[1].lower()):
            self._pair(platform, heard)
        elif pair is None or pair["chat"] != heard.chat:
            self._note_stranger(platform, heard)
        elif not given and self._store.is_news(platform, heard):
            if len(self._obeying) >= MAX_AT_ONCE:
                self._say(
                    pair, [f"{MAX_AT_ONCE} messages wait for an answer already; send that again later."], heard.id
                )
                return
            self._obeying[task := self.tasks.create_task(self._obey(pair, heard))] = platform, heard.sender
            task.add_done_callback(self._obeying.pop)

    def _takes_code(self, platform: str, given: str) -> bool:
        code, until = self._codes.get(platform, ("", 0.0))
        return self.clock.steady() < until and hmac.compare_digest(given, code) and bool(self._codes.pop(platform))

    def _pair(self, platform: str, heard: Heard) -> None:
        self._store.pair(platform, heard)
        self.audit.record(OPERATOR, "granted", "gateway", detail=f"{platform} sender {heard.sender} ({heard.name})")
        welcome = f"You are paired with the Zoo.\n{talk.help_for(self._chats[platform].soul)}"
        self._say({"platform": platform, "chat": heard.chat}, [welcome], heard.id)
        self.events.changed.publish(None)

    def _note_stranger(self, platform: str, heard: Heard) -> None:
        if (now := self.clock.steady()) >= self._last_stranger[platform] + STRANGER_SECONDS:
            self._last_stranger[platform] = now
            self.audit.record(f"gateway:{platform}", "denied", "gateway", detail=f"{heard.sender} is not paired")

    async def _obey(self, pair: Row, heard: Heard) -> None:
        try:
            soul = self._chats[pair["platform"]].soul
            await self.db.synced()  # On the disk as heard before it is obeyed, so it is never obeyed twice.
            reply = await self.commands.answer(self._store, pair, heard, soul)
        except ZooError as error:
            reply = talk.verbatim(f"That failed: {self.mask(str(error))}")
        except Exception:
            log.exception("a message by %s failed", pair["platform"])
            reply = ["That failed inside Prime; see `zoo logs`."]
        self._say(pair, reply, heard.id)

    def _on_change(self, _: None) -> None:
        if not self._chats:
            return
        self._connect()
        for pair in self._subscribers() if self.approvals.count_pending() else ():
            for approval in self.approvals.in_state("pending"):
                if approval["id"] > pair["last_approval"]:
                    with self.db.transaction():
                        self._store.update(pair, last_approval=approval["id"])
                        self._say(pair, talk.show_approval(approval))

    def _tell_alert(self, alert: Alert) -> None:
        """A platform is not told of its own outage: that would arrive once it is over."""
        for pair in self._subscribers():
            if not alert["cause"].startswith(f"gateway:{pair['platform']}"):
                self._say(pair, talk.verbatim(f"Alert: {alert['text']}"))

    def _tell_later_answer(self, run: RunRecord) -> None:
        """What a soul says once an approval or another soul's answer has reached its conversation."""
        if self._chats and run["kind"] == "answer" and run["reply"]:
            for pair in self._store.pairs():
                if pair["thread"] == run["thread"] and run["soul"] == self._soul_of(pair["platform"]):
                    self._say(pair, [visible(run["reply"])])

    def _soul_of(self, platform: str) -> str | None:
        try:
            return self.roster().soul_named(self._chats[platform].soul)
        except (KeyError, UsageError):
            return None

    def _subscribers(self) -> list[Row]:
        return [pair for name, chat in self._chats.items() if chat.alerts for pair in self._store.pairs(name)]

    def _say(self, pair: Row, texts: list[str], reply_to: str | None = None) -> None:
        for text in texts:
            self._store.enqueue(pair, self.mask(text), reply_to)
        if line := self._lines.get(pair["platform"]):
            line.bell.ring()
