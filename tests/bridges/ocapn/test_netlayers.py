"""One contract, for every netlayer and framing."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

import pytest

from bridges.ocapn.limits import DEFAULT, Limits, ProtocolError
from bridges.ocapn.netlayers import Rationed
from bridges.ocapn.netlayers.lobby import Lobby
from bridges.ocapn.netlayers.sockets import TcpTestingNetlayer, UnixNetlayer
from bridges.ocapn.netlayers.websocket import WebSocketNetlayer
from bridges.ocapn.node import Node
from bridges.ocapn.syrup import Symbol, encode, record
from bridges.ocapn.vat import Broken, Promise, Vat
from tests.support.captp import in_loop, soon

NETLAYERS = {
    "unix-bare": lambda path: UnixNetlayer(path, framing="bare"),
    "unix-length": lambda path: UnixNetlayer(path, framing="length"),
    "tcp-bare": lambda path: TcpTestingNetlayer(0, framing="bare"),
    "tcp-length": lambda path: TcpTestingNetlayer(0, framing="length"),
    "websocket": lambda path: WebSocketNetlayer(("127.0.0.1", 0)),
}


@pytest.fixture(params=NETLAYERS)
def make(request, tmp_path):
    paths = (tmp_path / f"{n}.sock" for n in range(9))
    return lambda: NETLAYERS[request.param](next(paths))


def visitor():
    return Node(Vat(), WebSocketNetlayer(), may_dial=lambda peer: True)


def message(content):
    return encode(record("m", content))


@asynccontextmanager
async def connected(make, limits=DEFAULT):
    listener, accepted, done = make(), asyncio.Queue(), asyncio.Event()

    async def attend(connection):
        accepted.put_nowait(connection)
        await done.wait()

    async with listener.listening(attend, limits):
        near = await make().dial(listener.location, DEFAULT)
        if isinstance(far := await accepted.get(), Rationed):
            far.lift_ration()
        near.send(message("the dialler speaks first"))
        await far.receive()
        try:
            yield near, far
        finally:
            near.close()
            far.close()
            done.set()


@in_loop
async def test_messages_arrive_whole_and_in_order_both_ways(make):
    sent = [message(n) for n in range(50)] + [message(b">" * 1_000_000), message("]")]
    async with connected(make) as (near, far):
        for source, sink in ((near, far), (far, near)):
            for each in sent:
                source.send(each)
            assert [await sink.receive() for _ in sent] == sent


@in_loop
async def test_closing_delivers_what_was_sent_and_then_ends_both_sides(make):
    async with connected(make) as (near, far):
        waiting = asyncio.ensure_future(far.receive())
        far.send(message("last words"))
        far.close()
        far.close()
        far.send(message("too late"))
        assert await near.receive() == message("last words")
        for ended in (near.receive(), waiting):
            with pytest.raises(ConnectionError):
                await ended


@in_loop
async def test_a_message_over_the_limit_is_refused(make):
    async with connected(make, Limits(message_bytes=1000)) as (near, far):
        near.send(message(bytes(1001)))
        with pytest.raises(ProtocolError, match="1,000 bytes"):
            await far.receive()


@in_loop
async def test_a_peer_that_does_not_read_is_cut_off(make):
    async with connected(make, Limits(unsent_bytes=100_000)) as (_, far):
        for _ in range(40):
            far.send(message(bytes(1_000_000)))
        with pytest.raises(ConnectionError, match="does not read"):
            await far.receive()


@in_loop
async def test_dialling_fails_once_nobody_listens_or_without_hints(make):
    async with (listener := make()).listening(None, DEFAULT):
        pass
    with pytest.raises(OSError):
        await make().dial(listener.location, DEFAULT)
    with pytest.raises(ValueError, match="no hint"):
        await make().dial(replace(listener.location, hints=None), DEFAULT)


@in_loop
async def test_a_handoff_outlives_its_gifter(make):
    def node():
        return Node(Vat(), make(), may_dial=lambda peer: True)

    async with node() as exporter, node() as receiver:
        received = Promise(receiver.vat)
        async with node() as gifter:
            gift = await gifter.enliven(exporter.register(exporter.vat.spawn(str.upper)))
            inbox = receiver.register(receiver.vat.spawn(lambda ref: received.settle(True, ref)))
            await gifter.enliven(inbox).send(gift)
            direct = await received
        await soon(lambda: len(exporter.sessions) == 1)
        assert await direct.send("direct") == "DIRECT"
    with pytest.raises(Broken, match="connection ended"):
        await direct.send("late")


@in_loop
async def test_a_websocket_server_must_hold_the_key_that_names_it():
    async with Node(Vat(), WebSocketNetlayer(("127.0.0.1", 0))) as impostor:
        wanted = replace(impostor.location(), designator=WebSocketNetlayer().location.designator)
        with pytest.raises(ConnectionError, match="does not hold the key"):
            await WebSocketNetlayer().dial(wanted, DEFAULT)


@in_loop
async def test_a_websocket_server_signs_only_challenges_and_a_client_follows_no_redirect():
    from websockets.asyncio.client import connect
    from websockets.asyncio.server import serve

    async with Node(Vat(), WebSocketNetlayer(("127.0.0.1", 0))) as node:
        url = node.location().hint("url")
        async with connect(url, proxy=None) as websocket:
            await websocket.send(message(bytes(32)))
            assert [reply async for reply in websocket] == []

        def redirect(connection, request):
            response = connection.respond(302, "")
            response.headers["Location"] = url
            return response

        async with serve(None, "127.0.0.1", 0, process_request=redirect) as server:
            hints = {"url": f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"}
            with pytest.raises(ConnectionError, match="302"):
                await WebSocketNetlayer().dial(replace(node.location(), hints=hints), DEFAULT)


@in_loop
async def test_a_websocket_server_bounds_connections_that_never_finish_their_handshake(caplog):
    async with Node(Vat(), WebSocketNetlayer(("127.0.0.1", 0)), limits=Limits(strangers=2)) as node:
        port = int(node.location().hint("url").rpartition(":")[2])
        streams = [await asyncio.open_connection("127.0.0.1", port) for _ in range(3)]
        assert await streams[0][0].read() == b""
        assert not streams[1][0].at_eof()
        for _, writer in streams:
            writer.close()
    assert not caplog.records


@in_loop
async def test_strangers_neither_keep_a_holder_out_nor_push_one_out():
    async def knock(count):
        for _ in range(count):
            await (await visitors.enter_async_context(visitor())).connect(host.location())

    host = Node(Vat(), WebSocketNetlayer(("127.0.0.1", 0)), limits=Limits(sessions=2, strangers=2))
    async with host, visitor() as holder, AsyncExitStack() as visitors:
        await knock(4)
        measure = await holder.enliven(host.register(host.vat.spawn(len)))
        await knock(4)
        assert await measure.send("here") == 4
        await soon(lambda: len(host.sessions) == 3)


@in_loop
async def test_strangers_who_come_in_together_get_no_more_places_than_there_are():
    host = Node(Vat(), WebSocketNetlayer(("127.0.0.1", 0)), limits=Limits(sessions=1))
    async with host, visitor() as first, visitor() as second:
        sturdyref = host.register(host.vat.spawn(len))
        await first.connect(host.location()), await second.connect(host.location())
        measure = await first.enliven(sturdyref)
        with pytest.raises(Broken, match="too many sessions"):
            await (await second.enliven(sturdyref)).send("late")
        assert await measure.send("here") == 4


def test_a_full_lobby_loses_the_oldest_from_the_most_crowded_address():
    lobby = Lobby(3)
    arrivals = [("slow", "a"), ("first", "b"), ("second", "b"), ("third", "b"), ("new", "c"), ("last", "d")]
    assert [lobby.enter(*arrival) for arrival in arrivals] == [None, None, None, "first", "second", "slow"]


@in_loop
async def test_a_stranger_gets_few_bytes_little_time_and_no_handoff_but_a_holder_may_pipeline():
    host = Node(Vat(), WebSocketNetlayer(("127.0.0.1", 0)))
    async with host, visitor() as stranger, visitor() as holder:
        measure = host.register(host.vat.spawn(len))
        assert await holder.enliven(measure).send(bytes(1_000_000)) == 1_000_000
        door = await stranger.connect(host.location())
        with pytest.raises(Broken, match="nothing to give"):
            await door.send(Symbol("deposit-gift"), bytes(32), door)

    host = Node(Vat(), WebSocketNetlayer(("127.0.0.1", 0)), limits=Limits(stranger_seconds=0.1))
    async with host, visitor() as stranger:
        with pytest.raises(Broken, match="nothing was fetched in time"):
            await stranger.connect(host.location()).send(Symbol("fetch"), bytes(DEFAULT.stranger_bytes))
