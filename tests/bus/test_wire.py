import asyncio

import pytest
import zmq
import zmq.asyncio

from bus import unix
from bus.wire import MAX_FRAME, Wire
from identities.errors import Denied, ZooError


def test_calls_go_both_ways_and_rubbish_changes_nothing(tmp_path):
    path = tmp_path / ("long" * 40) / "bus.sock"
    path.parent.mkdir()

    async def echo(body):
        if body == "no":
            raise Denied("as asked")
        return {"huge": "x" * MAX_FRAME, "odd": {1}}.get(str(body), body)

    async def scenario(name):
        prime, soul = Wire.bind(path, {"echo": echo}), Wire.connect(name, {"echo": echo})
        serving = [asyncio.create_task(wire.serve()) for wire in (prime, soul)]
        with zmq.asyncio.Context.instance().socket(zmq.DEALER) as noisy:
            noisy.connect(f"ipc://{name}")
            for frame in (b"", b"\xc1", b"\x93\x01\xc3\x01", b"\x91" * 5000, b"\xdd\xff\xff\xff\xff"):
                await noisy.send(frame)
        assert await asyncio.gather(*(soul.call("echo", n) for n in range(300))) == list(range(300))
        assert await prime.call("echo", {"a": [1]}) == {"a": [1]}
        with pytest.raises(Denied, match="as asked"):
            await soul.call("echo", "no")
        with pytest.raises(ZooError, match="no operation"):
            await soul.call("other")
        with pytest.raises(ZooError, match="bytes"):
            await soul.call("echo", "x" * MAX_FRAME)
        for body, says in {"huge": "bytes", "odd": "echo failed"}.items():
            with pytest.raises(ZooError, match=says):
                await asyncio.wait_for(soul.call("echo", body), 30)
        assert not any(task.done() for task in serving)

    with unix.short_name(path) as name:
        asyncio.run(scenario(name))
