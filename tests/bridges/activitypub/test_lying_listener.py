"""Prime's end of the exchange, with a listener that says whatever a test tells it to."""

import asyncio
import socket
import ssl
from base64 import b64decode
from contextlib import nullcontext
from types import SimpleNamespace

import h11
import httpx
import pytest
from cryptography.hazmat.primitives.asymmetric.rsa import generate_private_key

from bridges.activitypub import exchange, server
from bridges.activitypub.instance import Instance
from bridges.activitypub.listener.reading import Reading
from bridges.activitypub.pages import Pages
from bridges.activitypub.settings import ActivityPubSettings
from bridges.activitypub.streams import Streams
from bridges.host import calling, fetch
from bridges.host.worker_calls import WorkerCall
from bridges.network.certificates import Authority
from bridges.ocapn.vat import Vat, methods
from zoolib.clock import Clock
from zoolib.errors import Busy, Denied

KEY = generate_private_key(65537, 2048)
FRIEND = {"id": "http://a.example/f", "inbox": "http://a.example/in", "shared_inbox": "http://a.example/in"}
ASK = {"kind": "ask", "note": "http://a.example/n", "author": FRIEND["id"], "text": "Hi", "is_public": False}
DELIVERED = {"kind": "delivered", "soul": "sage", "actor": FRIEND, "id": "http://a.example/1", "deed": ASK}


async def visit(lie, hosts=("*.example",)):
    """Make one request, which `lie(prime, stream)` reads. Gives the answer, and the activities that were taken."""
    settings = ActivityPubSettings(url="http://zoo.example", hosts=list(hosts), blocked=["http://spam.example/"])
    taken, streams, vat = [], Streams(), Vat()
    instance = Instance(lambda: settings, Clock(), {"sage": KEY}, streams)
    inbox = SimpleNamespace(take=taken.append, synced=lambda: asyncio.sleep(0), audit_refusal=lambda *_: None)
    serving = server.Server(instance, Pages(instance, None, None, inbox, None), streams)
    prime = vat.spawn(methods(serving.served()))

    async def read_answer(answered):
        assert b64decode(await exchange.RECEIVE.call(prime, answered.stream)) == b"anything"
        return 200

    table = WorkerCall("read_request", int, object).handler(lambda stream: lie(prime, stream))
    using = asyncio.ensure_future(serving.use(vat.spawn(methods(table | exchange.READ_ANSWER.handler(read_answer)))))
    with socket.create_server(("127.0.0.1", 0)) as port:
        asyncio.ensure_future(serving.serve(port))  # noqa: RUF006 - It ends with the loop.
        async with httpx.AsyncClient(trust_env=False, verify=False) as client:
            answer = await client.get(f"http://127.0.0.1:{port.getsockname()[1]}/actor/sage")
    return answer, taken, using.done() and using.result()


@pytest.mark.parametrize(
    ("wish", "status"),
    [
        (DELIVERED, 202),
        (DELIVERED | {"soul": "warden"}, 404),
        (DELIVERED | {"actor": FRIEND | {"inbox": "http://thief.example/in"}}, 401),
        (DELIVERED | {"actor": dict.fromkeys(FRIEND, "http://spam.example/x")}, 401),
        (DELIVERED | {"actor": dict.fromkeys(FRIEND, "http://unlisted.invalid/x")}, 401),
        (DELIVERED | {"id": "http://a.example/\n"}, 503),
        (DELIVERED | {"deed": ASK | {"text": "a" * 8000}}, 503),
        (DELIVERED | {"deed": {"kind": "post", "text": "I resign."}}, 503),
        ({"kind": "refusal", "status": 200, "why": "{}"}, 503),
        ({"kind": "profile", "soul": "sage", "publicKey": "mine"}, 503),
        ({"kind": "refusal", "status": 404, "why": '"}\r\n\r\nHTTP/1.1 200 OK'}, 404),
    ],
)
def test_prime_checks_what_it_is_told_and_serves_no_document_of_the_listeners(wish, status):
    answer, taken, _ = asyncio.run(visit(lambda *_: asyncio.sleep(0, {"wish": wish})))
    assert (answer.status_code, len(taken)) == (status, status == 202)
    assert status == 202 or list(answer.json()) == ["error"]


def test_all_that_it_can_have_signed_is_two_gets_for_each_request():
    heads, refusals = [], []

    async def record(reader, writer):
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"anything")
        writer.close()

    async def play():
        async with await asyncio.start_server(record, "127.0.0.1", 0) as other:
            host = f"127.0.0.1:{other.sockets[0].getsockname()[1]}"

            async def lie(prime, stream):
                for id in (stream + 1, stream, stream, stream):
                    try:
                        await calling.call(prime, "look_up", {"visit": id, "soul": "sage", "url": f"http://{host}/in"})
                    except Denied:
                        refusals.append(id - stream)
                return {"wish": {"kind": "refusal", "status": 404}}

            await visit(lie, [host])

    asyncio.run(play())
    assert refusals == [1, 0] and len(heads) == 2
    assert all(head.startswith(b"GET /in ") and b'headers="(request-target) host date"' in head for head in heads)


def test_a_listener_that_hangs_is_given_up(monkeypatch):
    monkeypatch.setattr(server, "READING_SECONDS", 0)
    answer, _, why = asyncio.run(visit(lambda *_: asyncio.Future()))
    assert (answer.status_code, why) == (503, "it hung")


@pytest.mark.parametrize(("name", "is_trusted"), [("127.0.0.1", True), ("other.example", False)])
def test_a_delivery_goes_only_to_a_server_whose_certificate_fits(monkeypatch, name, is_trusted):
    authority, bodies = Authority(), []
    monkeypatch.setattr(fetch, "trust", lambda: ssl.create_default_context(cadata=authority.pem))

    async def take(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        bodies.append(await reader.readexactly(2))
        writer.write(b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 202 Accepted\r\n\r\n")
        await reader.read()

    async def deliver():
        async with await asyncio.start_server(take, "127.0.0.1", 0, ssl=authority.context(name)) as other:
            host, streams, vat = f"127.0.0.1:{other.sockets[0].getsockname()[1]}", Streams(), Vat()
            prime = vat.spawn(methods(exchange.RECEIVE.handler(streams.receive)))

            async def read(answered):
                return (await Reading(prime, answered.stream, h11.CLIENT).answer(with_body=False)).status

            settings = ActivityPubSettings(url="https://zoo.example", hosts=[host])
            instance = Instance(lambda: settings, Clock(), {"sage": KEY}, streams)
            delivery = {"soul": "sage", "inbox": f"https://{host}/in", "body": "{}"}
            return await instance.send(vat.spawn(methods(exchange.READ_ANSWER.handler(read))), delivery)

    with nullcontext() if is_trusted else pytest.raises(Busy, match="CERTIFICATE_VERIFY_FAILED"):
        assert asyncio.run(deliver()) == 202
    assert bodies == ([b"{}"] if is_trusted else [])
