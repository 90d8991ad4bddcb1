"""Tells paired senders what they did not just ask for: alerts, and approvals that wait."""

from collections.abc import Callable
from dataclasses import dataclass

from bridges.authority.approvals import Approvals
from bridges.gateway.commands import show_approval
from bridges.gateway.pieces import unlinked
from bridges.gateway.platform_pool import PlatformPool
from bridges.gateway.settings import ChatSettings, GatewaySettings
from bridges.gateway.store import ChatStore, Pair
from bridges.host.api import Config
from bridges.host.delivery import ReplyTo
from bridges.host.events import Events
from bridges.host.messages import Alert
from bridges.host.service import Service
from zoolib.database import Database


@dataclass(eq=False)
class ChatNotices(Service):
    settings: Config[GatewaySettings]
    db: Database
    events: Events
    approvals: Approvals
    store: ChatStore
    platforms: PlatformPool
    place_of: Callable[[str], ReplyTo | None]  # Of a task, by its thread.

    def __post_init__(self) -> None:
        self._chats: dict[str, ChatSettings] = {}
        self.events.alert.listen(self._tell_alert)
        self.events.changed.listen(self._tell_approvals)

    def configure(self) -> None:
        self._chats = self.settings().platforms

    def _tell_approvals(self, _: None) -> None:
        if not (self._chats and self.approvals.count_pending()):
            return
        for pair in (pair for name in self._chats for pair in self.store.pairs(name)):
            for approval in self.approvals.in_state("pending"):
                if approval["id"] > pair["last_approval"] and self._concerns(pair, approval["thread"]):
                    with self.db.transaction():
                        self.store.note_told(pair, approval["id"])
                        self.platforms.send(pair, show_approval(approval))

    def _tell_alert(self, alert: Alert) -> None:
        """Pass an alert on. A platform is not told of its own outage, since that would arrive once it is over."""
        for pair in self._subscribers():
            if not alert["cause"].startswith(f"gateway:{pair['platform']}"):
                self.platforms.send(pair, unlinked(f"Alert: {alert['text']}"))

    def _concerns(self, pair: Pair, thread: str) -> bool:
        """Whether a sender is told of a task's approvals. With `alerts` off that is only for their own tasks."""
        if self._chats[pair["platform"]].alerts:
            return True
        place = self.place_of(thread)
        return place is not None and (place.channel, place.receiver) == (pair["platform"], pair["sender"])

    def _subscribers(self) -> list[Pair]:
        return [pair for name, chat in self._chats.items() if chat.alerts for pair in self.store.pairs(name)]
