import asyncio
import gzip
import json
import tracemalloc

import httpx
import pytest

from bridges.host.inflating import BLOCK_BYTES
from bridges.model import upstream
from bridges.model.apis import DIALECTS
from bridges.model.faults import Cause, Fault, refusal
from zoolib.errors import ZooError


def completed(body, status=200, coding="gzip"):
    answer = httpx.Response(status, headers={"content-encoding": coding}, stream=httpx.ByteStream(body))
    client, reply = (
        httpx.AsyncClient(transport=httpx.MockTransport(lambda request: answer)),
        DIALECTS["chat"].reply(bool),
    )
    asyncio.run(upstream.post(client, "http://a.invalid", {}, {}, reply, len, lambda: (60, Cause.STALL)))
    return reply.text


def said(text):
    return json.dumps({"choices": [{"message": {"content": text}}]}).encode()


@pytest.mark.parametrize("size", [1, BLOCK_BYTES - len(said("")), 3 * BLOCK_BYTES])
def test_a_model_that_compresses_its_reply_is_understood(size):
    assert completed(gzip.compress(said("a" * size)) + b"trailing") == "a" * size


def test_a_damaged_stream_is_a_cut_one():
    with pytest.raises(Fault) as caught:
        completed(gzip.compress(said("a"))[:10] + b"\xff" * 20)
    assert caught.value.cause is Cause.CUT


@pytest.mark.parametrize(("status", "layers"), [(200, 1), (500, 1), (200, 2)])
def test_a_model_that_sends_a_bomb_gets_little_memory(status, layers):
    body = bytes(20 << 20)
    for _ in range(layers):
        body = gzip.compress(body, 1)
    refusal("So that its imports are not counted.")
    tracemalloc.start()
    try:
        with pytest.raises((ZooError, Fault)):
            completed(body, status, ", ".join(["gzip"] * layers))
        assert tracemalloc.get_traced_memory()[1] < 10 << 20
    finally:
        tracemalloc.stop()
