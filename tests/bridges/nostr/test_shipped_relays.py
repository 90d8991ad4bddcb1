"""DMs under the rules of strfry, nostr-rs-relay and khatru, without a running Zoo."""

import asyncio
import json
import time
from contextlib import asynccontextmanager
from functools import partial
from types import SimpleNamespace

import nostr_sdk as sdk
import pytest
from websockets.asyncio.server import serve

from bridges.host.alerts import Alerts
from bridges.host.events import Events, Topic
from bridges.nostr import pool as pools
from bridges.nostr import reader, relay, sender
from bridges.nostr.dial import Dialer
from bridges.nostr.outbox import Outbox
from bridges.nostr.pool import Pool, keep_pool
from bridges.nostr.reader import try_round_trip
from identities.keys import Key
from identities.nostr import dm
from identities.nostr.events import sign_event
from tests.bridges.nostr.test_relay import running, scripted, soon
from tests.support.nostr import local_relay
from tests.support.shipped_relays import Khatru, NostrRsRelay, PlainRelay, Strfry
from zoolib.clock import Clock
from zoolib.database import Database

PRIME, OPERATOR = Key.generate(), Key.generate()
SOULS = {name: Key.generate() for name in ("scribe", "sage", "herald")}
KEYS = [PRIME, *SOULS.values()]
EXAMPLE = "wss://nostr.example.com"  # In the config.toml that nostr-rs-relay ships.


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(relay, "LOGIN_SECONDS", 0.05)
    monkeypatch.setattr(relay, "PAUSES", (0.02,))


@asynccontextmanager
async def bridge(url, folder, preference="auto"):
    """The reader and the sender on one relay, with the real outbox and alerts."""
    db, events, queued, messages, got = Database(folder / "db"), Events(), Topic(), Topic(), []
    outbox, alerts, pool = Outbox(db, Clock()), Alerts(db, Clock(), events), Pool([url], Dialer(), PRIME, lambda: None)
    roster, keys = SimpleNamespace(souls=SOULS), SimpleNamespace(of=SOULS.get)
    sending = sender.RelaySender(outbox, queued, lambda: roster, db, events, alerts, keys)
    reading = reader.DmReader(pool, Clock(), PRIME, SOULS, frozenset([OPERATOR.public]), preference, messages)
    raised = []
    messages.listen(got.append)
    events.alert.listen(raised.append)

    def send(event, author="prime"):
        outbox.add(author, event)
        queued.publish(None)
        return lambda: outbox.get(event["id"])["state"] == "sent"

    async with running(keep_pool(alerts, pool, [partial(sending.serve, pool, None), *reading.jobs()], "relay:")):
        yield SimpleNamespace(
            send=send,
            pool=pool,
            raised=raised,
            heard=lambda: {(message.receiver, message.kind, message.text) for message in got},
            alert=lambda: " ".join(alert["text"] for alert in alerts.open()),
        )


async def write_to_all(url, text, kinds=(4, 14)):
    async with Dialer().connect(url, OPERATOR) as client:
        for key in KEYS:
            for kind in kinds:
                assert (await client.publish(dm.seal(OPERATOR, key.public, kind, text, time.time()))).accepted
    return {(key.public, kind, text) for key in KEYS for kind in kinds}


def reply():
    return dm.seal(PRIME, OPERATOR.public, dm.CHAT, "An answer.", time.time())


async def round_trip(url):
    async with Dialer().connect(url, PRIME) as connection:
        return await try_round_trip(connection, "auto")


async def converse(url, folder):
    stored = await write_to_all(url, "Stored.")
    async with bridge(url, folder) as zoo:
        await soon(lambda: zoo.heard() == stored)
        live = await write_to_all(url, "Live.")
        await soon(lambda: zoo.heard() == stored | live)
        await soon(zoo.send(reply()))
        assert await round_trip(url) is None
        await soon(lambda: zoo.pool.report() == [{"url": url, "connected": True, "problem": ""}])
        assert zoo.raised == []


WORKING = {
    "strfry-without-auth": lambda: Strfry(guards_dms=False),
    "strfry-with-its-address": lambda: Strfry("own"),
    "rs-relay": NostrRsRelay,
    "rs-relay-0.9": lambda: NostrRsRelay(confirms=False),
    "rs-relay-refusing-auth-and-hiding-nothing": lambda: NostrRsRelay(EXAMPLE, guards_dms=False),
    "khatru": Khatru,
    "khatru-with-auth": lambda: Khatru(guards_dms=True),
}


@pytest.mark.parametrize("name", WORKING)
def test_dms_of_both_kinds_reach_every_key_and_the_answer_goes_out(name, tmp_path):
    with WORKING[name]().running() as server:
        asyncio.run(converse(server.url, tmp_path))


def test_the_same_on_nostr_sdks_relay_when_everything_needs_auth(tmp_path):
    both = sdk.LocalRelayBuilderNip42(mode=sdk.LocalRelayBuilderNip42Mode.BOTH)
    with local_relay(lambda builder: builder.nip42(both).auth_dm(True)) as url:
        asyncio.run(converse(url, tmp_path))


def test_a_relay_without_auth_gets_one_connection(tmp_path):
    async def main(server):
        sent = await write_to_all(server.url, "Hello.")
        async with bridge(server.url, tmp_path) as zoo:
            await soon(lambda: zoo.heard() == sent)
            assert len([client for client in list(server.clients) if client.subscriptions]) == 1

    with PlainRelay().running() as server:
        asyncio.run(main(server))


@pytest.mark.parametrize(
    ("make", "setting"),
    [(Strfry, "relay.auth.serviceUrl"), *((partial(NostrRsRelay, url), "info.relay_url") for url in ("", EXAMPLE))],
    ids=["strfry-as-shipped", "rs-relay-with-no-address", "rs-relay-with-the-example"],
)
def test_a_relay_that_lets_no_auth_pass_gets_one_alert_with_the_cure_until_it_is_cured(make, setting, tmp_path):
    async def main(server):
        sent = await write_to_all(server.url, "Hello.")
        assert setting in (await round_trip(server.url)).cure
        async with bridge(server.url, tmp_path) as zoo:
            await soon(zoo.alert)
            assert f"The relay {server.url} " in zoo.alert() and setting in zoo.alert()
            assert setting in zoo.pool.report()[0]["problem"] and not zoo.heard()
            await soon(zoo.send(reply()))  # The alert can get out.
            server.address = "own"
            server.restart()
            await soon(lambda: zoo.heard() == sent and not zoo.alert())
            assert len(zoo.raised) == 1

    with make().running() as server:
        asyncio.run(main(server))


@pytest.mark.parametrize("preference", ["auto", "nip17"])
def test_a_relay_that_keeps_kind_4_to_itself_still_serves_nip17(preference, tmp_path):
    async def main(url):
        sent = await write_to_all(url, "Hello.", kinds=[14])
        async with bridge(url, tmp_path, preference) as zoo:
            await soon(lambda: zoo.heard() == sent and "sends no challenge" in zoo.pool.report()[0]["problem"])
            assert any("NIP-04" in text for text in zoo.pool.alarms().values()) == (preference == "auto")

    with Khatru(guards_dms=True, challenges=False).running() as server:
        asyncio.run(main(server.url))


def test_a_relay_that_restarts_with_a_wrong_address_is_tried_again(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "PROBE_SECONDS", 0)
    monkeypatch.setattr(reader, "try_round_trip", lambda *given: noting(try_round_trip(*given)))

    async def noting(trial):
        outcomes.append(await trial)
        return outcomes[-1]

    async def main(server):
        async with bridge(server.url, tmp_path) as zoo:
            await soon(lambda: None in outcomes)
            server.address = EXAMPLE
            server.restart()
            await soon(lambda: "info.relay_url" in zoo.alert())

    outcomes = []
    with NostrRsRelay(confirms=False).running() as server:
        asyncio.run(main(server))


def test_a_dm_that_is_first_sent_on_another_keys_subscription_is_not_lost(tmp_path):
    class Misdelivering(PlainRelay):
        def refusal_of_filter(self, client, filter):
            for name in client.subscriptions:
                for event in self.events:
                    client.send("EVENT", name, event)

    async def main(url):
        sent = await write_to_all(url, "Hello.")
        async with bridge(url, tmp_path) as zoo:
            await soon(lambda: zoo.heard() == sent)

    with Misdelivering().running() as server:
        asyncio.run(main(server.url))


def test_a_limit_on_connections_is_named_as_such(tmp_path):
    async def main():
        async with (
            serve(None, "127.0.0.1", 0, process_request=lambda client, _: client.respond(429, "")) as server,
            bridge(f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}", tmp_path) as zoo,
        ):
            await soon(lambda: "Raise its rate limit" in zoo.pool.report()[0]["problem"])

    asyncio.run(main())


def test_souls_past_the_bound_on_connections_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MAX_CONNECTIONS", 2)

    async def main(url):
        async with bridge(url, tmp_path) as zoo:
            await soon(lambda: "from herald on" in zoo.alert())

    with Strfry("own").running() as server:
        asyncio.run(main(server.url))
    assert SOULS["herald"].public not in server.logins


def test_under_a_rate_limit_a_reply_gets_the_next_turn_and_profiles_leave_the_rest_unused(tmp_path, monkeypatch):
    monkeypatch.setattr(pools, "DOWN_SECONDS", 0)

    async def main(server):
        async with bridge(server.url, tmp_path) as zoo:
            for _ in range(22):
                zoo.send(sign_event(Key.generate(), 0, "{}", [sender.YIELDING], int(time.time())))
            await soon(lambda: server.limited)
            is_sent = zoo.send(reply())
            await soon(lambda: "rate limit" in zoo.alert())
            server.allowance = 2
            await soon(lambda: is_sent() and not zoo.alert())
            await soon(zoo.send(reply()))
            assert [event["kind"] for event in server.events] == [0] * 10 + [1059] * 2

    with Khatru(allowance=10).running() as server:
        asyncio.run(main(server))


def test_introductions_all_get_through_a_rate_limit_in_the_end(tmp_path, monkeypatch):
    monkeypatch.setattr(sender, "REST_SECONDS", 0.02)

    async def main(server):
        async with bridge(server.url, tmp_path) as zoo:
            sent = [zoo.send(sign_event(key, 0, "{}", [], int(time.time()))) for key in KEYS]
            await soon(lambda: server.limited)
            server.allowance = 10
            await soon(lambda: all(is_sent() for is_sent in sent))
            assert zoo.raised == []

    with Khatru(allowance=1).running() as server:
        asyncio.run(main(server))


def test_a_post_that_needs_its_authors_login_leaves_primes_connection_as_it_is(tmp_path):
    class ForAuthors(Strfry):
        def refusal_of_event(self, client, event):
            if not client.challenge:
                client.ask_for_auth()
            return "" if client.key == event["pubkey"] else "restricted: must be published by the author"

    async def main(url):
        async with bridge(url, tmp_path) as zoo:
            await soon(zoo.send(sign_event(SOULS["herald"], 1, "News.", [], int(time.time())), "herald"))
            await soon(zoo.send(sign_event(PRIME, 1, "More.", [], int(time.time()))))

    with ForAuthors("own").running() as server:
        asyncio.run(main(server.url))


def test_a_relay_that_connects_and_only_sends_notices_counts_as_down(tmp_path, monkeypatch):
    monkeypatch.setattr(relay, "ANSWER_SECONDS", 0.1)
    monkeypatch.setattr(pools, "DOWN_SECONDS", 0.3)

    async def main():
        notice = json.dumps(["NOTICE", "Subscription error: too many"])
        async with scripted(lambda *_: [notice]) as url, bridge(url, tmp_path) as zoo:
            await soon(lambda: "Subscription error" in zoo.alert())

    asyncio.run(main())
