"""Finds the author of a signature in the documents of its server, and remembers the key."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from bridges.activitypub.documents import MEDIA_TYPE, is_transient
from bridges.activitypub.exchange import Actor, Finger
from bridges.activitypub.listener.activities import each_of, id_of
from bridges.activitypub.listener.claims import Claim
from bridges.activitypub.listener.reading import Answer
from bridges.host import hosts
from bridges.host.messages import Json
from zoolib.clock import Clock
from zoolib.errors import Busy, Denied
from zoolib.text import one_line, parse_json

MAX_KNOWN = 1000
KNOWN_SECONDS, RECHECK_SECONDS = 3600, 60
_ACTIVITY_TYPES = (MEDIA_TYPE, "application/ld+json")

Get = Callable[[str], Awaitable[Answer]]


class Gone(Denied):
    """A document's server says that it has been deleted."""


class Known(NamedTuple):
    actor: Actor
    pem: str
    fetched: float


class Actors:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._known: dict[str, Known] = {}  # By key id, oldest first.

    async def author_of(self, claim: Claim, get: Get) -> Actor:
        """Find the actor whose key made a signature.

        A key that fails is fetched anew, as it may have been rotated, but not at every try.
        """
        known = self._known.get(claim.key_id)
        age = self._clock.steady() - known.fetched if known else KNOWN_SECONDS
        if known and age < KNOWN_SECONDS and claim.is_by(known.pem):
            return known.actor
        if age >= RECHECK_SECONDS and claim.is_by((fresh := await self._look_up(claim.key_id, get)).pem):
            return fresh.actor
        raise Denied("the signature does not fit its key")

    async def _look_up(self, key_id: str, get: Get) -> Known:
        """Fetch the owner of a key. An actor counts only as served from its own id, and a key only as listed there."""
        found = await _document(id := key_id.partition("#")[0], get)
        if (owner := id_of(found.get("owner")) or id_of(found)) != id:
            found = await _document(id := owner, get)
        keys = (key for key in each_of(found.get("publicKey")) if isinstance(key, dict) and id_of(key) == key_id)
        pem, inbox = next(keys, {}).get("publicKeyPem"), id_of(found.get("inbox"))
        if id_of(found) != id or not inbox or not isinstance(pem, str) or len(pem) > 4096:
            raise Denied(f"{one_line(id)} is no actor with an inbox and this key")
        endpoints = found.get("endpoints")
        shared = id_of(endpoints.get("sharedInbox")) if isinstance(endpoints, dict) else ""
        if len({hosts.parse_url(url).netloc for url in (key_id, id, inbox, shared or inbox)}) > 1:
            raise Denied("an actor, its key and its inboxes must be on one server")
        self._known.pop(key_id, None)
        if len(self._known) >= MAX_KNOWN:
            del self._known[next(iter(self._known))]
        actor = Actor(id=id, inbox=inbox, shared_inbox=shared or inbox)
        return self._known.setdefault(key_id, Known(actor, pem, self._clock.steady()))


def read_finger(answer: Answer) -> Finger:
    """Read the answer to a WebFinger query: the actor's id, or where to ask instead."""
    if 300 <= answer.status < 400:
        return Finger(moved_to=id_of(answer.location))
    found = parse_json(answer.body) if answer.body else None
    for link in each_of(found.get("links")) if isinstance(found, dict) else ():
        match link:
            case {"rel": "self", "type": str(kind), "href": href} if kind.startswith(_ACTIVITY_TYPES):
                return Finger(actor=id_of(href))
    return Finger()


async def _document(url: str, get: Get) -> Json:
    answer = await get(url)
    if answer.status == 410:
        raise Gone(f"{url} answered HTTP 410")
    if answer.status != 200:
        raise (Busy if is_transient(answer.status) else Denied)(f"{url} answered HTTP {answer.status}")
    # Without this, whoever can upload a JSON file to a server could pose as an actor of it.
    if (
        answer.content_type.startswith(_ACTIVITY_TYPES)
        and answer.body
        and isinstance(found := parse_json(answer.body), dict)
    ):
        return found
    raise Denied(f"{url} is no ActivityPub document")
