"""Acts on signed activities. Anyone may follow and vote; only a soul's askers reach its model."""

import hashlib
import secrets
from collections import Counter
from dataclasses import dataclass

from bridges.activitypub.capability import ActivityPub
from bridges.activitypub.delivery import Deliveries
from bridges.activitypub.documents import Site, choices_of
from bridges.activitypub.exchange import Actor, Ask, Delivered, Follow, Unfollow, Vote
from bridges.activitypub.questions import Questions
from bridges.activitypub.settings import ActivityPubSettings, is_handle
from bridges.activitypub.store import FediverseStore
from bridges.authority.audit import Audit
from bridges.host.alerts import Alerts
from bridges.host.api import Config
from bus.labels import outside
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import Busy, Denied
from zoolib.text import one_line, to_json

ACTIVITIES_PER_HOUR = 2000  # From each server.
ACTIVITIES_IN_ALL = 20_000
AUDITED_PER_HOUR = 200  # Refusals. Anyone can cause one, and they must not fill the disk.
REFUSED = "activitypub-asker:"  # And a soul's name: the cause of an alert.
REFUSED_SECONDS = 86400


@dataclass(eq=False)
class Inbox:
    settings: Config[ActivityPubSettings]
    db: Database
    clock: Clock
    audit: Audit
    alerts: Alerts
    store: FediverseStore
    deliveries: Deliveries
    questions: Questions

    def __post_init__(self) -> None:
        self._hour = 0.0
        self._counts: Counter[str] = Counter()

    def take(self, activity: Delivered) -> None:
        """Act on an activity, wholly and only once, since a sender repeats what it does not know to have arrived."""
        soul, actor, id = activity.soul, activity.actor, activity.id
        if not self._has_room(_server(actor.id), ACTIVITIES_PER_HOUR) or not self._has_room("all", ACTIVITIES_IN_ALL):
            raise Busy("too many activities this hour")
        if isinstance(activity.deed, Ask):
            self._require_asker(soul, actor.id)
        with self.db.transaction():
            is_new = self.store.is_new(hashlib.sha256(to_json([soul, actor.id, id]).encode()).digest())
            if is_new and (effect := self._act(activity)):
                self.audit.record(soul, "call", ActivityPub.key, effect, f"by {actor.id}: {id}")

    def is_asker(self, soul: str, actor: str) -> bool:
        return self.store.is_among(actor, self.settings().actor(soul).askers)

    def see_off(self, actor: str) -> None:
        """Drop a follower whose account has been deleted."""
        with self.db.transaction():
            for soul in self.store.drop_follower(actor):
                self.audit.record(soul, "call", ActivityPub.key, "unfollow", f"by {actor}: the account is gone")

    def audit_refusal(self, soul: str, why: str) -> None:
        if self._has_room("refusals", AUDITED_PER_HOUR):
            self.audit.record(soul, "denied", ActivityPub.key, "request", why)

    async def synced(self) -> None:
        """Wait until all that was taken is on the disk."""
        await self.db.synced()

    def _act(self, activity: Delivered) -> str | None:
        """Act on a new activity, and give the name of what was done, if anything was."""
        soul, actor = activity.soul, activity.actor
        match activity.deed:
            case Follow():
                self.store.follow(soul, actor.id, actor.shared_inbox, activity.id)
                accept = Site(self.settings().url).accept(soul, secrets.token_hex(8), activity.id, actor.id)
                self.deliveries.enqueue(soul, [actor.inbox], accept)
                return "follow"
            case Unfollow(follow=follow):
                return "unfollow" if self.store.unfollow(soul, actor.id, follow) else None
            case Vote(poll=poll, choice=choice):
                return self._vote(actor, poll, choice)
            case Ask() as ask:
                return self._ask(soul, actor, ask)
        return None

    def _vote(self, actor: Actor, poll: str, choice: str) -> str | None:
        post = self.store.post(poll.removeprefix(Site(self.settings().url).object("")))
        if not post or (post["closes"] or 0) <= self.clock.now() or choice not in choices_of(post):
            return None
        self.store.vote(post["id"], actor.id, choice)
        return "vote"

    def _ask(self, soul: str, actor: Actor, ask: Ask) -> str | None:
        settings, id = self.settings(), ask.note
        if self.store.question(soul, id):
            return None
        self.questions.require_grant(soul)
        if _server(id) != _server(actor.id) or ask.author != actor.id:
            raise Denied(f"{actor.id} sent a note that is not its own")
        if not ask.text:
            return None
        if not self._has_room(f"questions of {actor.id}", settings.questions_per_hour):
            raise Busy(f"{actor.id} has asked all that it may this hour")
        self.questions.ask(soul, actor, id, ask.text, is_public=ask.is_public)
        return "ask"

    def _require_asker(self, soul: str, actor: str) -> None:
        """Refuse a note from anyone else. A soul has one alert for all of them, since anyone can cause it."""
        if self.is_asker(soul, actor):
            return
        if set(filter(is_handle, self.settings().actor(soul).askers)) - self.store.handles().keys():
            raise Busy(f"the askers of {soul} are being looked up; try again later")
        text = (
            f"{soul} refused a note from {one_line(actor, 200)}, who is not among its askers. "
            f"To let that account ask, run `zoo fediverse add {soul} --asker @NAME@HOST`."
        )
        self.alerts.hold(REFUSED + soul, text, soul=soul, seconds=REFUSED_SECONDS, labels=outside("the fediverse"))
        raise Denied(f"{actor} is not among the askers of {soul}")

    def _has_room(self, what: str, most: int) -> bool:
        if (hour := self.clock.steady() // 3600) != self._hour or len(self._counts) > 2 * ACTIVITIES_IN_ALL:
            self._hour, self._counts = hour, Counter()
        self._counts[what] += 1
        return self._counts[what] <= most


def _server(id: str) -> str:
    return "/".join(id.split("/")[:3])
