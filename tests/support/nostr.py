"""nostr-sdk, an independent implementation, as the relay and as somebody's ordinary client."""

import asyncio
import json
import secrets
import socket
import threading
import time
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache

import nostr_sdk as sdk

from tests.support import zoo

PATIENCE = timedelta(seconds=30)


def until(condition, timeout=60):
    """At a slower pace than the usual one, since each look here costs a round trip."""
    return zoo.until(lambda: condition() or time.sleep(0.15), timeout)


@cache
def _loop():
    loop = asyncio.new_event_loop()
    sdk.uniffi_set_event_loop(loop)
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def wait(coroutine):
    return asyncio.run_coroutine_threadsafe(coroutine, _loop()).result(60)


def free_port():
    """Find one below the kernel's own range, where any connection could take it before its server starts."""
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", 20_000 + secrets.randbelow(12_000))) as probe:
            return probe.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def local_relay(adjust=lambda builder: builder, port=None):
    """Yields its URL. `adjust` takes nostr-sdk's builder."""
    port = port or free_port()
    generous = sdk.RateLimit(max_reqs=500, notes_per_minute=10**6)
    relay = adjust(sdk.LocalRelayBuilder().addr("127.0.0.1").port(port).rate_limit(generous)).build()
    wait(relay.run())
    until(lambda: listens(port))
    try:
        yield f"ws://127.0.0.1:{port}"
    finally:
        until(lambda: relay.shutdown() or not listens(port))  # A relay that is accepting a client misses the call.


class Person:
    def __init__(self, url, keys=None):
        self.keys = keys or sdk.Keys.generate()
        self.public, self.npub = self.keys.public_key().to_hex(), self.keys.public_key().to_bech32()
        self._client = sdk.ClientBuilder().authenticator(sdk.SignerAuthenticator(self.keys)).build()
        wait(self._client.add_relay(sdk.RelayUrl.parse(url)))
        wait(self._client.connect(PATIENCE))

    def leave(self):
        wait(self._client.shutdown())

    def send(self, event):
        assert wait(self._client.send_event(event)).success
        return event

    def sign(self, kind, content, tags=(), created_at=None):
        builder = sdk.EventBuilder(sdk.Kind(kind), content).tags([sdk.Tag.parse(tag) for tag in tags])
        if created_at:
            builder = builder.custom_created_at(sdk.Timestamp.from_secs(int(created_at)))
        return builder.finalize(self.keys)

    def publish(self, *event, **options):
        return self.send(self.sign(*event, **options))

    def rumor(self, to, text, created_at=None):
        builder = sdk.EventBuilder(sdk.Kind(14), text).tags([sdk.Tag.parse(["p", sdk.PublicKey.parse(to).to_hex()])])
        if created_at:
            builder = builder.custom_created_at(sdk.Timestamp.from_secs(int(created_at)))
        return builder.finalize_unsigned(self.keys.public_key())

    def wrap(self, to, rumor):
        return self.send(sdk.nip59_make_gift_wrap(self.keys, sdk.PublicKey.parse(to), rumor))

    def dm(self, to, text, kind=14):
        receiver = sdk.PublicKey.parse(to)
        if kind == 14:
            return self.send(sdk.nip17_make_private_msg(self.keys, receiver, text))
        return self.publish(4, self.keys.nip04_encrypt(receiver, text), [["p", receiver.to_hex()]])

    def fetch(self, **filter):
        """What the relay holds, as nostr-sdk has verified it."""
        return [json.loads(event.as_json()) for event in self._fetch(filter)]

    def by(self, npub, kind):
        return self.fetch(kinds=[kind], authors=[sdk.PublicKey.parse(npub).to_hex()])

    def inbox(self):
        """Each DM as its kind, its sender's npub and its text."""
        return [self._open(event) for event in self._fetch({"kinds": [4, 1059], "#p": [self.public]})]

    def hears(self, words):
        return until(lambda: [dm for dm in self.inbox() if words in dm[2]])[0]

    def _fetch(self, filter):
        target = sdk.ReqTarget.auto([sdk.Filter.from_json(json.dumps(filter))])
        events = wait(self._client.fetch_events(target, PATIENCE))
        assert all(event.verify() for event in events)
        return events

    def _open(self, event):
        if event.kind().as_u16() == 4:
            return 4, event.author().to_bech32(), self.keys.nip04_decrypt(event.author(), event.content())
        gift = sdk.UnwrappedGift.from_gift_wrap(self.keys, event)
        return gift.rumor().kind().as_u16(), gift.sender().to_bech32(), gift.rumor().content()
