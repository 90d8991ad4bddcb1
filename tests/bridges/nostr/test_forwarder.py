"""DMs on their way to their receivers' own relays, without a running Zoo. Every relay is on loopback."""

import asyncio
import time
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from bridges.host.alerts import Alerts
from bridges.host.events import Events
from bridges.nostr import dial, forwarder
from bridges.nostr.service import NostrService
from bridges.nostr.settings import NostrSettings
from identities.keys import Key
from identities.nostr import dm
from identities.nostr.events import sign_event
from tests.bridges.nostr.test_relay import running, scripted, soon
from tests.support.shipped_relays import PlainRelay
from zoolib.clock import Clock
from zoolib.database import Database

PRIME, OPERATOR = Key.generate(), Key.generate()


class Refusing(PlainRelay):
    def refusal_of_event(self, client, event):
        return "blocked: no"


@pytest.fixture
def ours():
    with Refusing().running() as server:
        yield server


@pytest.fixture
def theirs():
    with PlainRelay().running() as server:
        yield server


@asynccontextmanager
async def service(server, folder):
    db, events, settings = Database(folder / "db"), Events(), NostrSettings(relays=[server.url], operator=OPERATOR.npub)
    alerts = Alerts(db, Clock(), events)
    nostr = NostrService(lambda: settings, None, db, Clock(), events, alerts, PRIME, None, None, None, list)
    async with running(nostr._connect(SimpleNamespace(relays=settings.relays, proxy="", correspondents=()))):
        await soon(lambda: nostr.pool.connected)
        yield nostr


def write(nostr, receiver):
    return nostr.queue("prime", dm.seal(PRIME, receiver.public, dm.CHAT, "Hello.", time.time()))


def dm_list(key, *urls):
    return sign_event(key, dm.DM_RELAYS, "", [["relay", url] for url in urls], 1)


def causes(nostr):
    return [alert["cause"] for alert in nostr.alerts.open()]


def test_a_relay_that_connects_during_a_look_up_is_asked_too(ours, theirs, tmp_path, monkeypatch):
    async def main():
        async def find(*given):
            found = await find_dm_relays(*given)
            if not ours.events:
                ours.events.append(dm_list(OPERATOR, theirs.url))
                nostr.reconnected.publish(ours.url)
            return found

        monkeypatch.setattr(forwarder, "find_dm_relays", find)
        async with service(ours, tmp_path) as nostr:
            write(nostr, OPERATOR)
            await soon(lambda: theirs.events)

    find_dm_relays = forwarder.find_dm_relays
    asyncio.run(main())


def test_a_dead_relay_on_a_list_keeps_no_other_receiver_waiting(ours, theirs, tmp_path, monkeypatch):
    monkeypatch.setattr(dial, "is_public", lambda address: True)
    monkeypatch.setattr(forwarder, "MAX_RECEIVERS", 1)
    monkeypatch.setattr(forwarder, "RETRY_SECONDS", 0.02)

    async def main():
        async with scripted(lambda *_: []) as silent, service(ours, tmp_path) as nostr:
            for key in (Key.generate(), Key.generate()):
                ours.events.append(dm_list(key, silent, theirs.url))
                write(nostr, key)
            await soon(lambda: len(theirs.events) == 2)

    asyncio.run(main())


@pytest.mark.parametrize(("accepts", "state"), [(True, "done"), (False, "refused")])
def test_a_verdict_waits_for_the_receivers_own_relay(accepts, state, ours, tmp_path):
    async def main():
        def answer(_, event):
            early.append(nostr.verdict([id]).state)
            return [["OK", event["id"], accepts, "blocked: no"]]

        async with service(ours, tmp_path) as nostr, scripted(answer) as url:
            ours.events.append(dm_list(OPERATOR, url))
            id = write(nostr, OPERATOR)
            nostr.outbox.settle(id, ours.url, False, "blocked: no")
            early = [nostr.verdict([id]).state]
            await soon(lambda: len(early) == 2 and nostr.verdict([id]).state == state)
            assert early == ["queued", "queued"]

    asyncio.run(main())


def test_an_alert_stands_for_as_long_as_the_operators_list_is_missing(ours, theirs, tmp_path):
    async def main():
        async with service(ours, tmp_path) as nostr:
            write(nostr, OPERATOR)
            await soon(lambda: forwarder.UNLISTED in causes(nostr))
            ours.events.append(dm_list(OPERATOR, theirs.url))
            write(nostr, OPERATOR)
            await soon(lambda: len(theirs.events) == 2)
            assert forwarder.UNLISTED not in causes(nostr)

    asyncio.run(main())
