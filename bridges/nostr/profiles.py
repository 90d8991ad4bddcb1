"""Publishes profiles and lists of relays (kinds 0, 10002, 10050). Only the operator replaces a published one."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from bridges.host.api import Config, Keys, Roster, Souls
from bridges.host.events import Events
from bridges.host.messages import Json
from bridges.host.paths import Roots
from bridges.host.service import Service
from bridges.nostr.api import ProfileApi, Receipt
from bridges.nostr.capability import PROFILE, ProfilePublisher
from bridges.nostr.sender import YIELDING
from bridges.nostr.service import NostrService
from bus.signal import PRIME
from identities.keystore import KeyStore
from identities.nostr.dm import DM_RELAYS, RELAYS
from identities.nostr.events import Event, sign_event
from identities.secrets import Mask
from zoolib.aio import Bell
from zoolib.errors import UsageError, ZooError
from zoolib.text import parse_json, to_json

RETRY_SECONDS = 60
CONNECT_SECONDS = 5

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Profiles(Service, ProfileApi, ProfilePublisher):
    roster: Config[Roster]
    roots: Roots
    events: Events
    mask: Mask
    keys: Keys
    souls: Souls
    nostr: NostrService

    def __post_init__(self) -> None:
        self._introduced: set[str] = set()
        self._lock = asyncio.Lock()
        self._bell = Bell()

    def configure(self) -> None:
        self._introduced.clear()
        self._bell.ring()

    async def serve(self) -> None:
        """Give each soul a first profile, and Prime too once the operator is set."""
        while True:
            waiting = await self._newcomers()
            for author in sorted(waiting, key=lambda author: (author != PRIME, author)):
                try:
                    await self._introduce(author)
                except ZooError as error:
                    log.info("the profile of %s waits: %s", author, error)
            await self._bell.wait(RETRY_SECONDS if waiting - self._introduced else None)

    async def publish_first(self, author: str, about: str) -> Receipt:
        return await self._publish(author, {"about": about}, replace=False)

    async def nostr_profile(self, soul: str, fields: dict[str, str], replace: bool = False) -> Receipt:
        author = PRIME if soul.lower() == PRIME else self.roster().soul_named(soul)
        if (picture := fields.get("picture")) and not picture.lower().startswith(("https://", "http://")):
            raise UsageError("a profile's picture is a URL; put the file on the web, and give its https:// address")
        published = await self._publish(author, self.mask.within(fields), replace=replace)
        await self._list_relays(author)
        return published

    async def _newcomers(self) -> set[str]:
        await self.events.until(lambda: not self.nostr.settings().relays or _is_connected(self.nostr))
        settings = self.nostr.settings()
        if not (settings.profiles and settings.relays):
            return set()
        authors = set(filter(self._is_new, self.roster().fleet))
        if settings.operator:
            authors.add(PRIME)
        return authors - self._introduced

    def _is_new(self, soul: str) -> bool:
        """Say whether a soul's key was made here.

        An adopted key may have a profile or list on relays that we cannot see, and a newer default would outrank it.
        """
        with suppress(ZooError):
            return KeyStore(self.roots.kapnet).made(self.keys.of(soul))
        return False

    async def _introduce(self, author: str) -> None:
        async with self._lock:
            if not (self._ours(author, PROFILE) or await self._latest(author, PROFILE)):
                self._queue(author, PROFILE, to_json(self._defaults(author)), [YIELDING], None)
        await self._list_relays(author)
        self._introduced.add(author)

    async def _publish(self, author: str, fields: Mapping[str, str], *, replace: bool) -> Receipt:
        async with self._lock:
            old = await self._latest(author, PROFILE)
            is_stand_in = old and YIELDING in old["tags"] and _fields_of(old) == self._defaults(author)
            if old and not (replace or is_stand_in):
                raise ZooError(f"{author} has a profile; `zoo nostr profile {author} --replace` changes it")
            profile = self._defaults(author) | _fields_of(old) | dict(fields)
            id = self._queue(author, PROFILE, to_json(profile), [] if replace else [YIELDING], old)
        return {**await self.nostr.receipt(), "id": id}

    async def _list_relays(self, author: str) -> None:
        """Publish the lists by which clients find a key's events, and without which they send it no NIP-17."""
        if self.nostr.settings().operator:
            await self._publish_list(author, DM_RELAYS, "relay")
        if author == PRIME or self._is_new(author):
            await self._publish_list(author, RELAYS, "r")

    async def _publish_list(self, author: str, kind: int, tag: str) -> None:
        """Publish a list if the key has none. One that the Zoo wrote itself follows the settings."""
        tags = [*([tag, url] for url in self.nostr.settings().relays), YIELDING]
        ours = self._ours(author, kind)
        if ours and ours["tags"] == tags:
            return
        old = await self._latest(author, kind)
        if old is None or (old["tags"] != tags and YIELDING in old["tags"]):
            self._queue(author, kind, "", tags, old)

    async def _latest(self, author: str, kind: int) -> Event | None:
        """Fetch an author's event of this kind. It fails unless every relay answers, since a silent one may hold it."""
        if not self.nostr.settings().relays:
            raise UsageError("no relay is set, so a published profile cannot be ruled out; set nostr.relays")
        self.souls.require_unpaused(author)
        await self.events.until(lambda: _is_connected(self.nostr), CONNECT_SECONDS)
        if not _is_connected(self.nostr):
            raise ZooError(
                "a relay is out of reach, so a published profile cannot be ruled out; see `zoo nostr status`"
            )
        public = self.nostr.key_of(author).public
        found = await self.nostr.pool.fetch({"kinds": [kind], "authors": [public], "limit": 1}, everywhere=True)
        known = filter(None, [*found, self._ours(author, kind)])
        return max(known, key=lambda event: (YIELDING not in event["tags"], event["created_at"]), default=None)

    def _ours(self, author: str, kind: int) -> Event | None:
        return self.nostr.outbox.in_slot(f"{self.nostr.key_of(author).public}:{kind}")

    def _queue(self, author: str, kind: int, text: str, tags: list[list[str]], old: Event | None) -> str:
        key = self.nostr.key_of(author)
        date = max(self.nostr.outbox.date_for(slot := f"{key.public}:{kind}"), old["created_at"] + 1 if old else 0)
        return self.nostr.queue(author, sign_event(key, kind, text, tags, date), slot=slot)

    def _defaults(self, author: str) -> Json:
        if author == PRIME:
            return {"name": "Zoo", "about": "A Zoo of Souls. It answers only its operator.", "bot": True}
        soul = self.roster().souls[self.roster().soul_named(author)]  # It may have been removed meanwhile.
        return {"name": author.capitalize(), "about": soul.about, "bot": True}


def _is_connected(nostr: NostrService) -> bool:
    return {relay.url for relay in nostr.pool.connected} == set(nostr.settings().relays)


def _fields_of(profile: Event | None) -> Json:
    with suppress(ZooError):
        if profile and isinstance(fields := parse_json(profile["content"]), dict):
            return fields
    return {}
