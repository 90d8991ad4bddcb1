import asyncio
import socket
from dataclasses import replace
from pathlib import Path

import pytest

from bridges.ocapn.certificates import read_envelope
from bridges.ocapn.conformance import is_loopback
from bridges.ocapn.handshake import SigningKey
from bridges.ocapn.limits import DEFAULT, Limits
from bridges.ocapn.locators import Peer, Sturdyref
from bridges.ocapn.netlayers.sockets import TcpTestingNetlayer, UnixNetlayer
from bridges.ocapn.node import Node
from bridges.ocapn.stream import Link
from bridges.ocapn.syrup import Symbol, encode, record
from bridges.ocapn.vat import Broken, Promise, Vat
from tests.support.captp import ByHand, in_loop, outcome, soon


def node(may_dial=is_loopback, limits=DEFAULT):
    return Node(Vat(), TcpTestingNetlayer(0), may_dial=may_dial, limits=limits)


def offer(host, behaviour=str.upper):
    return host.register(host.vat.spawn(behaviour))


async def refused(promise, reason):
    with pytest.raises(Broken, match=reason):
        await promise


@in_loop
async def test_one_session_serves_a_peer_and_a_new_one_follows_its_loss():
    async with node() as a, node() as b:
        sturdyref = offer(b)
        assert await asyncio.gather(*(a.enliven(sturdyref).send(word) for word in "xy")) == ["X", "Y"]
        assert await b.enliven(offer(a)).send("back") == "BACK"
        assert await b.enliven(sturdyref).send("local") == "LOCAL"
        await refused(a.enliven(replace(sturdyref, swiss=b"guess")), "no such object")
        [session] = b.sessions
        session.abort("restart")
        await soon(lambda: not a.sessions)
        assert await a.enliven(sturdyref).send("again") == "AGAIN"


@pytest.mark.parametrize("attempt", range(6))  # Which side gives way depends on fresh keys.
@in_loop
async def test_crossed_hellos_leave_one_session_and_lose_no_call(attempt):
    async with node() as a, node() as b:
        assert await asyncio.gather(a.enliven(offer(b)).send("a"), b.enliven(offer(a)).send("b")) == ["A", "B"]
        await soon(lambda: len(a.sessions) == len(b.sessions) == 1)
        assert [session.id for session in a.sessions] == [session.id for session in b.sessions]


@in_loop
async def test_nothing_is_dialled_without_the_authority():
    async with node() as exporter, node() as gifter, Node(Vat(), TcpTestingNetlayer(0)) as closed:
        await refused(closed.enliven(offer(exporter)), "not granted")
        gift = await gifter.enliven(offer(exporter))
        await refused(gifter.enliven(offer(closed, lambda ref: ref)).send(gift), "not granted")
        assert len(exporter.sessions) == 1
        narrow = gifter.enlivener(lambda peer: peer == closed.location())
        assert await narrow.send(offer(closed).to_record()).send("ok") == "OK"
        await refused(narrow.send(offer(exporter)), "not granted")
        await refused(narrow.send("a string"), "expected <ocapn-sturdyref")
        await refused(gifter.enliven(Sturdyref(Peer("onion", "x"), b"")), "no netlayer")


@in_loop
async def test_a_peer_that_claims_to_be_another_is_sent_none_of_its_secrets(tmp_path):
    def unix(name, **options):
        return Node(Vat(), UnixNetlayer(tmp_path / name, name.split("-")[0]), may_dial=lambda peer: True, **options)

    stolen = []
    async with unix("us") as us, unix("bank") as bank, unix("bank-impostor", locate=stolen.append) as impostor:
        await impostor.connect(us.location())
        await us.connect(impostor.location())
        assert await us.enliven(offer(bank)).send("safe") == "SAFE"
        assert (stolen, len(impostor.sessions)) == ([], 2)


@in_loop
async def test_a_bad_peer_is_dropped_and_the_others_go_on():
    async with node(limits=Limits(pending_calls=5)) as server, node() as good, node() as greedy:
        upper = await good.enliven(offer(server))
        stall = await greedy.enliven(offer(server, lambda: Promise(server.vat)))
        await refused(asyncio.gather(*(stall.send() for _ in range(6))), "5 calls are pending")
        assert await asyncio.gather(*(upper.send("x") for _ in range(500))) == ["X"] * 500


@in_loop
async def test_silent_connections_are_limited_in_number_and_time():
    async with node(limits=Limits(sessions=1, hello_seconds=0.2)) as server:
        port = int(server.location().hint("port"))
        both = [await asyncio.open_connection("127.0.0.1", port) for _ in range(2)]
        assert [await reader.read() for reader, _ in both] == [encode(record("op:abort", "no hello in time")), b""]
        for _, writer in both:
            writer.close()


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("replayed", "count was used"),
        ("thief", "not signed by the receiver"),
        ("forged", "not signed by the gifter"),
        ("elsewhere", "another session"),
        ("gifter gone", "not open|connection ended"),
    ],
)
@in_loop
async def test_a_bad_withdrawal_breaks_and_the_session_goes_on(fault, reason):
    async with node() as exporter, node() as gifter, node() as receiver:
        gift, key = await gifter.enliven(offer(exporter)), SigningKey()
        giving, taking = gift.session, (await receiver.connect(exporter.location())).session

        def withdraw(count, gifter_key=giving.key, receiver_key=key, session=taking.id):
            fields = key.public.to_wire(), giving.peer.to_record(), giving.id, giving.key.public.id, b"id"
            give = gifter_key.envelope(record("desc:handoff-give", *fields))
            receive = record("desc:handoff-receive", session, taking.key.public.id, count, give)
            return taking.bootstrap.send(Symbol("withdraw-gift"), read_envelope(receiver_key.envelope(receive)))

        early = withdraw(0)
        await giving.bootstrap.send(Symbol("deposit-gift"), b"id", gift)
        upper = await early
        if fault == "gifter gone":
            giving.abort("gone")
        else:
            await giving.bootstrap.send(Symbol("deposit-gift"), b"id", gift)
        changes = {
            "thief": {"receiver_key": SigningKey()},
            "forged": {"gifter_key": SigningKey()},
            "elsewhere": {"session": giving.id},
        }
        await refused(withdraw(int(fault != "replayed"), **changes.get(fault, {})), reason)
        assert await upper.send("still") == "STILL"


def test_a_two_party_session_takes_no_handoff():
    got, key = [], SigningKey()
    peer = ByHand(got.append)
    give = record("desc:handoff-give", key.public.to_wire(), Peer("unix", "x").to_record(), b"s", b"g", b"id")
    peer.deliver(key.envelope(give))
    assert outcome(got[0]) == (False, [Symbol("denied"), "this link takes no handoffs"])
    for method in ("deposit-gift", "withdraw-gift"):
        peer.deliver(Symbol(method), b"id", record("desc:export", 1), to=record("desc:export", 0), resolver=1)
    assert [reply[1][1] for reply in peer.replies()] == ["no such method"] * 2


@in_loop
async def test_a_link_forwards_a_third_partys_object_collects_when_idle_and_reports_its_end():
    async with node() as exporter, node() as middle:
        ours, theirs = socket.socketpair()
        gift, vat, told = await middle.enliven(offer(exporter)), Vat(), []
        server, client = await Link.over(ours, vat, {b"it": gift}.get), await Link.over(theirs, Vat())
        vat.on_sever(told.append)
        serving = asyncio.gather(server.serve(), client.serve())
        assert await client.fetch(b"it").send("forwarded") == "FORWARDED"
        await soon(lambda: len(server.session.exports) == len(client.session.exports) == 0)
        client.session.abort("bye")
        assert await serving == ["bye", "bye"]
        await soon(lambda: told == ["bye"])


def test_the_example_in_the_manual_runs(tmp_path, monkeypatch, capsys):
    manual = (Path(__file__).parents[3] / "docs/protocols.md").read_text()
    monkeypatch.chdir(tmp_path)
    exec(manual.split("```python\n")[1].split("```")[0], {})
    assert capsys.readouterr().out == "42\n"
