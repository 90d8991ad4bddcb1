"""This Zoo as other servers know it: its origin and its actors' keys, with which it signs its requests."""

import asyncio
from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import cast
from urllib.parse import urlencode, urljoin

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey, generate_private_key
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from bridges.activitypub.documents import MEDIA_TYPE, Site
from bridges.activitypub.exchange import MAX_LOOKUPS, READ_FINGER, Actor
from bridges.activitypub.remote import Servers
from bridges.activitypub.settings import SECRET_PREFIX, ActivityPubSettings
from bridges.activitypub.signatures import Signer
from bridges.activitypub.store import Delivery
from bridges.activitypub.streams import Streams
from bridges.activitypub.vocabulary import Profile
from bridges.host.api import Config
from bridges.ocapn.vat import Ref
from identities.vault import Secrets
from zoolib.clock import Clock
from zoolib.errors import Busy, Denied

MAX_REDIRECTS = 3


async def key_of(secrets: Secrets, soul: str) -> RSAPrivateKey:
    """Give an actor's signing key. It is made once, and lies in the secret store, which no soul can read."""
    if (name := f"{SECRET_PREFIX}{soul}") not in secrets:
        made = await asyncio.to_thread(generate_private_key, 65537, 2048)
        await secrets.put(
            name, b64encode(made.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption())).decode()
        )
    key = await asyncio.to_thread(serialization.load_der_private_key, b64decode(secrets[name]), None)
    return cast(RSAPrivateKey, key)


class Instance:
    """Signs for one set of actors at one origin. A change to either needs a new instance."""

    def __init__(
        self, settings: Config[ActivityPubSettings], clock: Clock, keys: Mapping[str, RSAPrivateKey], streams: Streams
    ) -> None:
        self._settings, self._clock = settings, clock
        self.site = Site(settings().url)
        self.actors = tuple(keys)
        self._servers = Servers(streams, settings().hosts, plain_http=self.site.origin.startswith("http:"))
        self._signers = {soul: Signer(self.site.key(soul), key) for soul, key in keys.items()}
        self._lookups = asyncio.Semaphore(MAX_LOOKUPS)

    def profile(self, soul: str, facts: Mapping[str, str]) -> Profile:
        pem = self._signers[soul].key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
        return self.site.profile(soul, self._settings().actor(soul).summary, facts, pem.decode())

    def admit_actor(self, actor: Actor) -> None:
        """Refuse an actor that is blocked or out of reach, or whose inbox would take its messages to another server."""
        self._require_unblocked(actor.id)
        if len({self._servers.admit(url).netloc for url in (actor.id, actor.inbox, actor.shared_inbox)}) > 1:
            raise Denied("an actor and its inboxes must be on one server")

    async def look_up(self, listener: Ref, soul: str, untrusted_url: str) -> int:
        """Fetch a key or an actor in `soul`'s name, for the listener. Gives the stream on which it got the answer."""
        if soul not in self._signers:
            raise Denied("that soul is no actor")
        self._require_unblocked(untrusted_url)
        url = self._servers.admit(untrusted_url)
        if self._lookups.locked():
            raise Busy("too many keys are being fetched; try again later")
        async with self._lookups:
            headers = self._signers[soul].headers("GET", url, b"", self._clock.now()) | {"Accept": MEDIA_TYPE}
            stream, _ = await self._servers.ask(listener, url, headers, b"")
        return stream

    async def finger(self, listener: Ref, handle: str) -> str:
        """Ask a handle's server for the id of its actor, by WebFinger. It is empty if there is no such account."""
        scheme, host = self.site.origin.partition(":")[0], handle.rpartition("@")[2]
        where = f"{scheme}://{host}/.well-known/webfinger?{urlencode({'resource': f'acct:{handle[1:]}'})}"
        for _ in range(MAX_REDIRECTS + 1):  # A server whose accounts bear another domain is reached by one.
            url = self._servers.admit(where)
            headers = {"Host": url.netloc.decode(), "Accept": "application/jrd+json, application/json"}
            stream, status = await self._servers.ask(listener, url, headers, b"")
            found = await READ_FINGER.call(listener, stream)
            if status in (404, 410):
                return ""
            if status == 200 and found.actor:
                self._servers.admit(found.actor)
                return found.actor
            if not found.moved_to:
                raise Denied(f"{url.host} answered HTTP {status}, and named no actor")
            try:
                where = urljoin(where, found.moved_to)
            except ValueError:
                raise Denied(f"{url.host} redirects to no URL") from None
        raise Denied(f"{host} redirects more than {MAX_REDIRECTS} times")

    async def send(self, listener: Ref, delivery: Delivery) -> int:
        """Sign a delivery and post it to its inbox. Gives the HTTP status."""
        soul, inbox, body = delivery["soul"], delivery["inbox"], delivery["body"].encode()
        if soul not in self._signers or self._settings().blocks(inbox):
            raise Denied("the soul is an actor no more, or the inbox is blocked")
        url = self._servers.admit(inbox)
        headers = self._signers[soul].headers("POST", url, body, self._clock.now()) | {"Content-Type": MEDIA_TYPE}
        _, status = await self._servers.ask(listener, url, headers, body)
        return status

    def _require_unblocked(self, id: str) -> None:
        if self._settings().blocks(id):
            raise Denied(f"{id} is blocked")
