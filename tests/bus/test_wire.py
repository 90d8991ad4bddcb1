import asyncio
import errno
import socket
from contextlib import asynccontextmanager, closing, suppress

import msgpack
import pytest
import zmq
import zmq.asyncio

from bus import zmtp
from bus.client import Client
from bus.wire import MAX_FRAME, MAX_PENDING, MAX_VALUES, Wire
from zoolib import unix
from zoolib.errors import Busy, Denied, ZooError


async def echo(body):
    if body == "no":
        raise Denied("as asked")
    return {"huge": "x" * MAX_FRAME, "odd": {1}}.get(str(body), body)


@pytest.fixture
def path(tmp_path):
    (tmp_path / ("long" * 40)).mkdir()
    return tmp_path / ("long" * 40) / "bus.sock"


@asynccontextmanager
async def wires(path, **handlers):
    with unix.short_name(path) as name:
        prime, soul = Wire.bind(path, {"echo": echo} | handlers), Client(name, {"echo": echo})
        serving = [asyncio.create_task(wire.serve()) for wire in (prime, soul)]
        async with asyncio.timeout(60):
            yield prime, soul, name
        assert not any(task.done() for task in serving)


async def raw(path):
    reader, writer = await asyncio.open_unix_connection(sock=unix.connect(path))
    writer.write(zmtp.OPENING)
    await zmtp.read_opening(reader)
    return reader, writer


def test_calls_go_both_ways_and_rubbish_changes_nothing(path):
    async def scenario():
        async with wires(path) as (prime, soul, name):
            with pytest.raises(Busy):
                await prime.call("echo")
            with zmq.asyncio.Context.instance().socket(zmq.DEALER) as noisy:
                noisy.connect(f"ipc://{name}")
                for frame in (b"", b"\xc1", b"\x93\x01\xc3\x01", b"\x91" * 5000, b"\xdd\xff\xff\xff\xff"):
                    await noisy.send(frame)
                await noisy.send(msgpack.packb([None, "echo", "still heard"]))
                assert msgpack.unpackb(await noisy.recv()) == [None, True, "still heard"]
            assert await asyncio.gather(*(soul.call("echo", n) for n in range(300))) == list(range(300))
            assert await prime.call("echo", {"a": ["x" * 10**6]}) == {"a": ["x" * 10**6]}
            refusals = [("other", None, "no operation"), ("echo", "huge", "bytes"), ("echo", "odd", "echo failed")]
            refusals += [("echo", "x" * MAX_FRAME, "bytes"), ("echo", [[0] * 9] * (MAX_VALUES // 9), "values")]
            for operation, body, says in [*refusals, ("echo", {1: "a"}, "strings as keys")]:
                with pytest.raises(ZooError, match=says):
                    await soul.call(operation, body)

    asyncio.run(scenario())


def test_threads_wait_for_their_own_replies_and_are_never_called(path):
    async def scenario():
        async with wires(path) as (prime, soul, _):
            assert isinstance(soul, Client)
            await soul.call("echo")
            calls = [asyncio.to_thread(soul.call_and_wait, "echo", n) for n in range(50)]
            assert await asyncio.gather(*calls) == list(range(50))
            with pytest.raises(Denied, match="as asked"):
                await asyncio.to_thread(soul.call_and_wait, "echo", "no")
            for text in ("x" * 250, "x" * 251, "x" * 10**6):  # The longest short reply, and two long ones.
                assert await asyncio.to_thread(soul.call_and_wait, "echo", text) == text
            assert await prime.call("echo", "to the loop") == "to the loop"

    asyncio.run(scenario())


@pytest.mark.parametrize("sent", [b"", zmtp.OPENING, zmtp.OPENING + zmtp.frame(b"a reply")[:-1]])
def test_a_thread_is_told_when_prime_closes_the_bus(path, sent):
    with unix.listen(path) as listener, unix.short_name(path) as name:
        dealer = zmtp.BlockingDealer(name)
        with closing(dealer), listener.accept()[0] as prime:
            prime.sendall(sent)
            prime.shutdown(socket.SHUT_WR)
            with pytest.raises(ZooError, match="closed the bus"):
                dealer.ask(b"a call")


@pytest.mark.parametrize(
    "start",
    [b"\x01\x01x", b"\x02" + (MAX_FRAME + 1).to_bytes(8), b"\x04\x04PING"],
    ids=["multipart", "huge", "command"],
)
def test_a_frame_that_could_grow_without_bound_ends_its_connection(path, start):
    async def scenario():
        async with wires(path) as (_, soul, _):
            reader, writer = await raw(path)
            writer.write(start)
            with suppress(ConnectionResetError):
                assert await reader.read() == b""
            writer.close()
            assert await soul.call("echo", 1) == 1

    asyncio.run(scenario())


@pytest.mark.parametrize(("size", "most"), [(1, MAX_PENDING), (MAX_FRAME * 3 // 4, 2)])
def test_open_calls_are_bounded_in_number_and_in_bytes(path, size, most):
    async def scenario():
        waiting, peak, full = [], [], asyncio.Event()

        async def hold(_):
            waiting.append(None)
            peak.append(len(waiting))
            if len(waiting) == most:
                asyncio.get_running_loop().call_later(0.05, full.set)  # Time for one too many to come in.
            await full.wait()
            waiting.pop()

        async with wires(path, hold=hold) as (_, soul, _):
            await asyncio.gather(*(soul.call("hold", b"x" * size) for _ in range(most + 3)))
        assert (len(peak), max(peak)) == (most + 3, most)

    asyncio.run(scenario())


def test_a_peer_that_does_not_read_is_not_written_to_without_bound(path):
    async def scenario():
        heard = asyncio.Event()

        async def hello(_):
            heard.set()

        async with wires(path, hello=hello) as (prime, _, _):
            _, writer = await raw(path)
            writer.transport.pause_reading()
            writer.write(zmtp.frame(msgpack.packb([0, "hello", None])))
            await heard.wait()
            calls = [asyncio.ensure_future(prime.call("echo", b"x" * 10**6)) for _ in range(20)]
            with pytest.raises(Busy, match="not reading"):
                await calls[-1]
            assert not calls[0].done()
            for call in calls:
                call.cancel()
            await asyncio.gather(*calls, return_exceptions=True)
            writer.close()

    asyncio.run(scenario())


def test_a_lack_of_descriptors_only_delays_a_peer(path, monkeypatch):
    errors, accept = [OSError(errno.EMFILE, "Too many open files")] * 2, socket.socket.accept

    def accept_at_last(listener):
        if errors:
            raise errors.pop()
        return accept(listener)

    async def scenario():
        async with wires(path) as (_, soul, _):
            assert await soul.call("echo", 1) == 1

    monkeypatch.setattr(zmtp, "RETRY_SECONDS", 0)
    monkeypatch.setattr(socket.socket, "accept", accept_at_last)
    asyncio.run(scenario())
    assert not errors
