"""The relay client, on nostr-sdk's relay, and on small servers for what that one never does."""

import asyncio
import json
import time
from contextlib import asynccontextmanager

import nostr_sdk as sdk
import pytest
from websockets.asyncio.server import serve

from bridges.nostr import dial, relay
from bridges.nostr.dial import Dialer
from bridges.nostr.pool import Pool
from bridges.nostr.relay import Dropped
from identities.keys import Key
from identities.nostr import dm
from identities.nostr.events import sign_event
from tests.support.nostr import Person, free_port, local_relay
from zoolib.errors import ZooError

KEY, OTHER = Key.generate(), Key.generate()
NOTES = {"kinds": [1]}
connect = Dialer().connect


def note(text="Hello.", age=0):
    return sign_event(KEY, 1, text, [], int(time.time()) - age)


async def soon(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


@asynccontextmanager
async def running(work):
    task = asyncio.ensure_future(work)
    yield
    assert not task.done(), task.exception()
    task.cancel()


@asynccontextmanager
async def scripted(answer):
    """A relay that sends what `answer` makes of each message."""

    async def attend(client):
        async for message in client:
            for reply in answer(*json.loads(message)):
                await client.send(reply if isinstance(reply, str) else json.dumps(reply))

    async with serve(attend, "127.0.0.1", 0) as server:
        yield f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"


@asynccontextmanager
async def socks_proxy(port, asked, frozen):
    """SOCKS5 that sends every name to one loopback port, and passes nothing on while `frozen` is set."""

    async def pipe(reader, writer):
        while data := await reader.read(65536):
            if not frozen.is_set():
                writer.write(data)
        writer.close()

    async def attend(reader, writer):
        await reader.readexactly((await reader.readexactly(2))[1])
        writer.write(b"\5\0")
        asked.append((await reader.readexactly((await reader.readexactly(5))[4] + 2))[:-2].decode())
        writer.write(b"\5\0\0\1" + bytes(6))
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer), return_exceptions=True)

    async with await asyncio.start_server(attend, "127.0.0.1", 0) as server:
        yield f"socks5://127.0.0.1:{server.sockets[0].getsockname()[1]}"


def test_it_authenticates_to_write_and_to_read():
    async def main(url):
        async with connect(url, KEY) as writer:
            assert (await writer.publish(event := note())).accepted
            assert (await writer.publish(event)).accepted
        async with connect(url, OTHER) as reader:
            assert await reader.fetch(NOTES) == [event]

    with local_relay(lambda b: b.nip42(sdk.LocalRelayBuilderNip42(mode=sdk.LocalRelayBuilderNip42Mode.BOTH))) as url:
        asyncio.run(main(url))


def test_it_authenticates_for_its_gift_wraps():
    async def main(url):
        async with connect(url, KEY) as connection:
            await connection.publish(wrap := dm.seal(OTHER, KEY.public, dm.CHAT, "Psst.", time.time()))
            assert await connection.fetch({"kinds": [4, 1059], "#p": [KEY.public]}) == [wrap]

    with local_relay(lambda b: b.auth_dm(True)) as url:
        asyncio.run(main(url))


def test_a_rate_limit_is_waited_out_with_growing_pauses(monkeypatch):
    monkeypatch.setattr(relay, "PAUSES", (0.01, 0.05, 0.1))
    offers = []

    def answer(verb, event):
        offers.append(time.monotonic())
        return [["OK", event["id"], len(offers) > 3, "rate-limited: slow down" * (len(offers) <= 3)]]

    async def main():
        async with scripted(answer) as url, running((pool := Pool([url], Dialer(), KEY, lambda: None)).run([])):
            pool.offer("slot", [note()])
            await soon(lambda: "rate-limited" in pool.report()[0]["problem"])
            await soon(lambda: not pool.report()[0]["problem"])

    asyncio.run(main())
    assert len(offers) == 4 and offers[3] - offers[2] >= 0.1


def test_nostr_sdks_own_rate_limit_loses_nothing():
    async def main(url):
        sent, problems, got = [note(str(number)) for number in range(63)], set(), []
        pool = Pool([url], Dialer(), KEY, lambda: problems.add(pool.report()[0]["problem"]))
        pool.offer("slot", sent)
        async with running(pool.run([pool.following("notes", lambda: NOTES, got.append)])):
            await soon(lambda: len(got) == len(sent))
        assert any("rate-limited" in problem for problem in problems)

    with local_relay(lambda b: b.rate_limit(sdk.RateLimit(max_reqs=10, notes_per_minute=60))) as url:
        asyncio.run(main(url))


def test_profiles_notes_and_app_data_from_nostr_sdk_are_verified_stored_and_live():
    text = 'Grüße 🦓 "quoted" \\ / \n\t\x1b\x7f\u2028'

    def publish(person, kind):
        return json.loads(person.publish(kind, text, [["d", text]]).as_json())

    async def main(url, person):
        got, wanted = [], {"kinds": [0, 1, 30078], "authors": [person.public]}
        stored = publish(person, 0)
        async with connect(url, KEY) as connection, running(connection.follow(wanted, got.append)):
            await soon(lambda: stored in got)
            live = [publish(person, kind) for kind in (1, 30078)]
            await soon(lambda: all(event in got for event in live))

    with local_relay() as url:
        asyncio.run(main(url, person := Person(url)))
        person.leave()


def test_following_pages_back_past_the_relays_limit_and_repeats_nothing():
    async def main(url):
        events, got = [note(str(n), age=1 + n // 2) for n in range(25)], []
        pool = Pool([url], Dialer(), KEY, lambda: None)
        async with connect(url, KEY) as writer:
            for event in events:
                await writer.publish(event)
            async with running(pool.run([pool.following("notes", lambda: NOTES, got.append)])):
                await soon(lambda: len(got) >= 25)
                await writer.publish(live := note("live"))
                await soon(lambda: live in got)
        assert sorted(event["id"] for event in got) == sorted(event["id"] for event in [*events, live])

    with local_relay(lambda b: b.default_filter_limit(4).max_filter_limit(4)) as url:
        asyncio.run(main(url))


def test_forged_unasked_and_malformed_frames_are_dropped():
    good = note()

    def answer(verb, name, *_):
        events = [good | {"content": "Forged."}, good | {"sig": "0" * 128}, sign_event(KEY, 7, "", [], 1), None, good]
        return ["{", "[]", "[" * 5000, ["OK"], ["EVENT", [], {}], *(["EVENT", name, e] for e in events), ["EOSE", name]]

    async def main():
        async with scripted(answer) as url, connect(url, KEY) as connection:
            assert await connection.fetch(NOTES) == [good]

    asyncio.run(main())


def test_an_event_with_no_ok_is_never_taken_for_sent(monkeypatch):
    monkeypatch.setattr(relay, "ANSWER_SECONDS", 0.05)

    async def main():
        async with scripted(lambda *_: []) as url:
            with pytest.raises(Dropped, match="no answer"):
                async with connect(url, KEY) as connection:
                    await connection.publish(note())

    asyncio.run(main())


def test_a_fetch_fails_at_once_when_its_pool_closes():
    async def main():
        asked = []
        async with scripted(lambda *message: asked.append(message) or []) as url:
            pool = Pool([url], Dialer(), KEY, lambda: None)
            async with running(pool.run([])):
                await soon(lambda: pool.connected)
                fetch = asyncio.ensure_future(pool.fetch(NOTES, everywhere=True))
                await soon(lambda: asked)
            with pytest.raises(ZooError, match="connection ended"):
                await fetch

    asyncio.run(main())


def test_the_proxy_resolves_names_and_a_half_open_link_is_replaced(monkeypatch):
    monkeypatch.setattr(dial, "PING_SECONDS", 0.3)

    async def main(port):
        asked, frozen, got = [], asyncio.Event(), []
        async with socks_proxy(port, asked, frozen) as proxy:
            pool = Pool(["ws://hidden.onion"], Dialer(proxy), KEY, lambda: None)
            async with running(pool.run([pool.following("notes", lambda: NOTES, got.append)])):
                await soon(lambda: pool.connected)
                frozen.set()
                async with connect(f"ws://127.0.0.1:{port}", KEY) as writer:
                    await writer.publish(missed := note())
                await soon(lambda: not pool.connected)
                frozen.clear()
                await soon(lambda: got == [missed])
        assert set(asked) == {"hidden.onion"}

    with local_relay(port=(port := free_port())):
        asyncio.run(main(port))


def test_a_dead_proxy_is_not_bypassed():
    async def main(url):
        with pytest.raises(Dropped):
            async with Dialer(f"socks5://127.0.0.1:{free_port()}").connect(url, KEY):
                pass

    with local_relay() as url:
        asyncio.run(main(url))


@pytest.mark.parametrize("turns", range(4))
def test_a_pool_stops_even_if_its_connection_drops_at_that_moment(turns):
    async def main():
        failure = asyncio.Event()

        async def job(connection):
            await failure.wait()
            raise Dropped("gone")

        async with scripted(lambda *_: []) as url:
            pool = Pool([url], Dialer(), KEY, lambda: None)
            task = asyncio.ensure_future(pool.run([job]))
            await soon(lambda: pool.connected)
            failure.set()
            for _ in range(turns):
                await asyncio.sleep(0)
            task.cancel()
            failure = asyncio.Event()
            stopped, _ = await asyncio.wait([task], timeout=30)
            assert stopped

    asyncio.run(main())
