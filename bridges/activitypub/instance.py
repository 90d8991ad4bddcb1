"""This Zoo as other servers know it: its origin and its actors' keys, with which it signs and verifies requests."""

import asyncio
from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import cast

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey, generate_private_key
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from bridges.activitypub.documents import Actor, Site
from bridges.activitypub.remote import Servers
from bridges.activitypub.settings import SECRET_PREFIX, ActivityPubSettings
from bridges.activitypub.signatures import Claim, Request, Signer, claim_of
from bridges.activitypub.store import Delivery
from bridges.activitypub.vocabulary import Profile
from bridges.host.api import Config
from identities.vault import Secrets
from zoolib.clock import Clock
from zoolib.errors import Denied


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
    """Signs and verifies for one set of actors at one origin. A change to either needs a new instance."""

    def __init__(self, settings: Config[ActivityPubSettings], clock: Clock, keys: Mapping[str, RSAPrivateKey]) -> None:
        self._settings, self._clock = settings, clock
        self.site = Site(settings().url)
        self.actors = tuple(keys)
        self._servers = Servers(clock, settings().hosts, plain_http=self.site.origin.startswith("http:"))
        self._signers = {soul: Signer(self.site.key(soul), key) for soul, key in keys.items()}

    def profile(self, soul: str, facts: Mapping[str, str]) -> Profile:
        pem = self._signers[soul].key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
        return self.site.profile(soul, self._settings().actor(soul).summary, facts, pem.decode())

    def claim_of(self, untrusted: Request) -> Claim:
        """Check all of a request's signature but its key."""
        return claim_of(untrusted, self.site.host, self._clock.now())

    async def author_of(self, claim: Claim, soul: str) -> Actor:
        """Find the actor whose key made a signature, fetching it in `soul`'s name. A blocked one is refused."""
        self._require_unblocked(claim.key_id.partition("#")[0])
        actor = await self._servers.author_of(claim, self._signers[soul])
        self._require_unblocked(actor.id)
        return actor

    async def send(self, delivery: Delivery) -> int:
        """Sign a delivery and post it to its inbox. Gives the HTTP status."""
        soul, inbox = delivery["soul"], delivery["inbox"]
        if soul not in self._signers or self._settings().blocks(inbox):
            raise Denied("the soul is an actor no more, or the inbox is blocked")
        return await self._servers.post(inbox, delivery["body"].encode(), self._signers[soul])

    def _require_unblocked(self, id: str) -> None:
        if self._settings().blocks(id):
            raise Denied(f"{id} is blocked")
