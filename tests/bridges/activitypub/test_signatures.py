import asyncio
from dataclasses import replace

import httpx
import pytest
from cryptography.hazmat.primitives.asymmetric.rsa import generate_private_key
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from bridges.activitypub.listener.actors import Actors
from bridges.activitypub.listener.claims import Request, claim_of
from bridges.activitypub.listener.reading import Answer
from bridges.activitypub.remote import Servers
from bridges.activitypub.signatures import Signer
from bridges.host import fetch
from zoolib.clock import Clock
from zoolib.errors import Denied
from zoolib.text import to_json

NOW, HOST, ACTOR = 1_800_000_000, "zoo.example", "https://social.example/users/a"
SIGNER = Signer(f"{ACTOR}#key", generate_private_key(65537, 2048))
PEM = SIGNER.key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()
PROFILE = {"id": ACTOR, "inbox": f"{ACTOR}/inbox", "publicKey": {"id": SIGNER.key_id, "publicKeyPem": PEM}}


def signed(host=HOST, now=NOW, body=b"{}"):
    headers = SIGNER.headers("POST", httpx.URL(f"https://{host}/inbox"), body, now)
    return Request("POST", "/inbox", {name.lower(): value for name, value in headers.items()}, b"{}")


def with_header(name, value):
    return replace(signed(), headers={**signed().headers, name: value})


@pytest.mark.parametrize(
    ("request_", "why"),
    [
        (replace(signed(), body=b"{ }"), "Digest"),
        (signed(body=b""), "must cover digest"),
        (signed(now=NOW - 3601), "Date"),
        (with_header("date", "Mon, 01 Jan 99999999999 00:00:00 GMT"), "Date"),
        (with_header("signature", "nonsense"), "no Signature"),
        (with_header("signature", signed().headers["signature"] + ",expires=1"), "expired"),
        (with_header("signature", signed().headers["signature"].replace("date", "date absent", 1)), "malformed"),
    ],
)
def test_a_signature_that_covers_too_little_is_refused_before_any_key_is_fetched(request_, why):
    with pytest.raises(Denied, match=why):
        claim_of(request_, HOST, NOW)


def test_a_signature_holds_for_one_host_one_path_and_one_key():
    assert claim_of(signed(), HOST, NOW).is_by(PEM)
    assert not claim_of(signed(), HOST, NOW).is_by("no key")
    assert not claim_of(signed(host="other.example"), HOST, NOW).is_by(PEM)
    assert not claim_of(replace(signed(), target="/inbox?x"), HOST, NOW).is_by(PEM)


def author(profile=PROFILE, media_type="application/activity+json"):
    """Who signed, given what the key's server answers."""

    async def get(url):
        return Answer(200, media_type, to_json(profile).encode())

    return asyncio.run(Actors(Clock()).author_of(claim_of(signed(), HOST, NOW), get))


def test_an_actor_is_known_by_the_key_that_it_lists():
    assert author().id == ACTOR


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"profile": PROFILE | {"id": "https://other.example/users/b"}}, "one server"),
        ({"profile": PROFILE | {"inbox": "https://other.example/inbox"}}, "one server"),
        ({"profile": PROFILE | {"publicKey": ["x", {"id": "y"}]}}, "no actor"),
        ({"media_type": "application/json"}, "no ActivityPub document"),
    ],
)
def test_a_key_from_the_wrong_place_proves_nothing(change, why):
    with pytest.raises(Denied, match=why):
        author(**change)


@pytest.mark.parametrize(
    ("url", "hosts", "why"),
    [
        (ACTOR, ["*"], "no public address"),
        (ACTOR, ["other.example"], "activitypub.hosts"),
        ("http://social.example/inbox", ["*"], "https"),
    ],
)
def test_prime_dials_only_what_the_settings_allow(monkeypatch, url, hosts, why):
    async def resolve(host):
        return ["127.0.0.1"]

    monkeypatch.setattr(fetch, "resolve", resolve)
    monkeypatch.delattr(asyncio, "open_connection")
    servers = Servers(None, hosts, plain_http=False)
    with pytest.raises(Denied, match=why):
        asyncio.run(servers.ask(None, servers.admit(url), {}, b""))
