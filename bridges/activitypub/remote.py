"""Talks to other servers: fetches the author of a signature, and posts to an inbox.

The rules for addresses are those of the `web` capability.
"""

import asyncio
from collections.abc import Mapping, Sequence

import httpx

from bridges.activitypub.delivery import is_transient
from bridges.activitypub.documents import MEDIA_TYPE, Actor, each_of, id_of
from bridges.activitypub.signatures import Claim, Signer
from bridges.host import fetch, hosts
from bridges.host.messages import Json
from zoolib.clock import Clock
from zoolib.errors import Busy, Denied, ZooError
from zoolib.text import one_line, parse_json

EXCHANGE_SECONDS = 15
MAX_DOCUMENT_BYTES = 256 << 10
MAX_KNOWN = 1000
MAX_LOOKUPS = 16  # At once. Anyone can cause one.
KNOWN_SECONDS, RECHECK_SECONDS = 3600, 60


class Servers:
    def __init__(self, clock: Clock, allowed: Sequence[str], *, plain_http: bool) -> None:
        self._clock, self._allowed, self._plain_http = clock, allowed, plain_http
        self._known: dict[str, Actor] = {}  # By key id, oldest first.
        self._lookups = asyncio.Semaphore(MAX_LOOKUPS)

    def admit(self, untrusted_url: str) -> httpx.URL:
        url = hosts.parse_url(untrusted_url)
        if not hosts.covers(self._allowed, place := hosts.place_of(url)):
            raise Denied(f"{place.entry} is not among activitypub.hosts")
        if url.scheme != "https" and not self._plain_http:
            raise Denied(f"{place.entry} must be reached by https")
        return url

    async def author_of(self, claim: Claim, signer: Signer) -> Actor:
        """Find the actor whose key made a signature.

        A key that fails is fetched anew, as it may have been rotated, but not at every try.
        """
        known = self._known.get(claim.key_id)
        age = self._clock.steady() - known.fetched if known else KNOWN_SECONDS
        if known and age < KNOWN_SECONDS and claim.is_by(known.pem):
            return known
        if age >= RECHECK_SECONDS and claim.is_by((actor := await self._look_up(claim.key_id, signer)).pem):
            return actor
        raise Denied("the signature does not fit its key")

    async def post(self, inbox: str, body: bytes, signer: Signer) -> int:
        url = self.admit(inbox)
        headers = signer.headers("POST", url, body, self._clock.now()) | {"Content-Type": MEDIA_TYPE}
        try:
            async with asyncio.timeout(EXCHANGE_SECONDS):
                return await _post(url, await self._addresses(url), headers, body)
        except TimeoutError:
            raise ZooError(f"{url.host} did not answer within {EXCHANGE_SECONDS} s") from None

    async def _look_up(self, key_id: str, signer: Signer) -> Actor:
        """Fetch the owner of a key. An actor counts only as served from its own id, and a key only as listed there."""
        if self._lookups.locked():
            raise Busy("too many keys are being fetched; try again later")
        async with self._lookups:
            found = await self._get(id := key_id.partition("#")[0], signer)
            if (owner := id_of(found.get("owner")) or id_of(found)) != id:
                found = await self._get(id := owner, signer)
        keys = (key for key in each_of(found.get("publicKey")) if isinstance(key, dict) and id_of(key) == key_id)
        pem, inbox = next(keys, {}).get("publicKeyPem"), id_of(found.get("inbox"))
        if id_of(found) != id or not inbox or not isinstance(pem, str) or len(pem) > 4096:
            raise Denied(f"{one_line(id)} is no actor with an inbox and this key")
        endpoints = found.get("endpoints")
        shared = id_of(endpoints.get("sharedInbox")) if isinstance(endpoints, dict) else ""
        if len({self.admit(url).netloc for url in (key_id, id, inbox, shared or inbox)}) > 1:
            raise Denied("an actor, its key and its inboxes must be on one server")
        self._known.pop(key_id, None)
        if len(self._known) >= MAX_KNOWN:
            del self._known[next(iter(self._known))]
        return self._known.setdefault(key_id, Actor(id, inbox, shared or inbox, pem, self._clock.steady()))

    async def _get(self, untrusted_url: str, signer: Signer) -> Json:
        url = self.admit(untrusted_url)
        headers = signer.headers("GET", url, b"", self._clock.now()) | {"Accept": MEDIA_TYPE}
        try:
            async with asyncio.timeout(EXCHANGE_SECONDS):
                answer = await fetch.get(url, await self._addresses(url), headers)
        except TimeoutError:
            raise Busy(f"{url.host} did not answer within {EXCHANGE_SECONDS} s") from None
        except Denied:
            raise
        except ZooError as error:
            raise Busy(str(error)) from None
        if answer.status != 200:
            raise (Busy if is_transient(answer.status) else Denied)(f"{url} answered HTTP {answer.status}")
        # Without this, whoever can upload a JSON file to a server could pose as an actor of it.
        is_activity = answer.headers.get("content-type", "").startswith((MEDIA_TYPE, "application/ld+json"))
        if (
            is_activity
            and len(answer.body) <= MAX_DOCUMENT_BYTES
            and isinstance(found := parse_json(answer.body), dict)
        ):
            return found
        raise Denied(f"{url} is no ActivityPub document")

    async def _addresses(self, url: httpx.URL) -> list[str]:
        place = hosts.place_of(url)
        if allowed := [a for a in await fetch.resolve(place.host) if hosts.may_dial(self._allowed, a, place.port)]:
            return allowed
        raise Denied(f"{place.host} has no public address, and activitypub.hosts does not name its address")


async def _post(url: httpx.URL, addresses: Sequence[str], headers: Mapping[str, str], body: bytes) -> int:
    """Post to the checked addresses alone, and give the status. The answer's body is never read."""
    verify = await asyncio.to_thread(fetch.trust) if url.scheme == "https" else False
    options = {"sni_hostname": url.raw_host.decode().rstrip("."), "timeout": {"connect": fetch.CONNECT_SECONDS}}
    failure = ""
    async with httpx.AsyncClient(verify=verify, trust_env=False, headers=fetch.HEADERS) as client:
        for address in addresses:
            there = url.copy_with(host=address)
            try:
                async with client.stream("POST", there, headers=headers, content=body, extensions=options) as answer:
                    return answer.status_code
            except (httpx.HTTPError, OSError) as error:
                failure = str(error) or "it does not answer"
    raise ZooError(f"cannot post to {url.netloc.decode()}: {one_line(failure)}")
