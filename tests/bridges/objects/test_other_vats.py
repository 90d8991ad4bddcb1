"""What a model sends to real Endo and Goblins, and what it gets back. Endo's rules also hold where it is absent."""

import json
import os
import shutil
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from bridges.host import calling
from bridges.host.paths import Home
from bridges.objects.capability import ObjectCall, Objects, as_plain
from bridges.objects.endo import for_endo
from bridges.objects.service import ObjectClient
from bridges.objects.settings import ForeignObject
from bridges.ocapn.captp import Session
from bridges.ocapn.handshake import SigningKey, _signature, read_hello
from bridges.ocapn.locators import Peer, Sturdyref
from bridges.ocapn.netlayers.websocket import WebSocketNetlayer
from bridges.ocapn.node import Node
from bridges.ocapn.syrup import Symbol, encode, record
from bridges.ocapn.vat import Vat, methods
from identities.secrets import Mask
from tests.support import goblins
from tests.support.captp import drain, in_loop, still_vat
from zoolib.errors import ZooError

ENDO = os.environ.get("ZOO_ENDO")
VALUES = [None, True, -3, 2**62, 1.5, -0.0, "", "é\n", [], {}, {"b": [None], "aa": {"10": 1, "9": 2, "é": 3, "": 4}}]


@pytest.fixture(scope="module")
def endo():
    """The sturdyrefs of the laboratory in `vat.mjs`, by transport."""
    if not (shutil.which("node") and ENDO):
        pytest.skip("these need Node, and in $ZOO_ENDO a folder with Endo's @endo/ocapn 1.1.1 in its node_modules")
    command = ["node", "--input-type=module", "--eval", Path(__file__).with_name("vat.mjs").read_text()]
    with subprocess.Popen(command, cwd=ENDO, stdout=subprocess.PIPE) as process:
        try:
            peers = [
                Peer(at["transport"], at["designator"], at["hints"]) for at in json.loads(process.stdout.readline())
            ]
            yield {peer.transport: Sturdyref(peer, b"laboratory").uri() for peer in peers}
        finally:
            process.kill()


@pytest.fixture(scope="module")
def goblins_socket(tmp_path_factory):
    path = tmp_path_factory.mktemp("goblins") / "vat.sock"
    with goblins.running(goblins.LABORATORY, path) as process:
        process.stdout.readline()
        yield str(path)


@asynccontextmanager
async def attached(**table):
    """Give a function that calls the object as `object_call` does."""
    listed = [ForeignObject(name="laboratory", **table)]
    client = ObjectClient(lambda: listed, Home.at(Path("/nowhere")), None, Mask(), None)
    client.configure()

    def call(method, *arguments):
        return Objects(client).object_call(None, ObjectCall(object="laboratory", method=method, arguments=[*arguments]))

    try:
        yield SimpleNamespace(call=call, send=lambda *message: client.send("laboratory", message))
    finally:
        listed.clear()
        client.configure()


@pytest.mark.parametrize("transport", ["tcp-testing-only", "websocket"])
@in_loop
async def test_values_cross_to_endo_and_back(endo, transport):
    async with attached(sturdyref=endo[transport], framing="length") as lab:
        assert await lab.call("echo", *VALUES) == VALUES
        types = await lab.call("types", None, 1, 1.5, {"🦉": "🦉", "\uffff": 1})
        assert types == ["null", "bigint", "number", "object"]
        assert await lab.call("sample") == {"nothing": None, "b": [None, 1, 1.5], "aa": {"é": True}}
        with pytest.raises(ZooError, match="failed on purpose"):
            await lab.call("fail")
        beyond_json = [2**200, b"\0\xff", Symbol("s"), record("desc:tagged", Symbol("t"), {"b": 1, "aa": 2})]
        assert await lab.send(Symbol("echo"), *beyond_json) == beyond_json


@in_loop
async def test_endo_dials_us_and_reads_our_answer(endo):
    answer = {"b": "🦉", "aa": None}
    async with Node(Vat(), WebSocketNetlayer(("127.0.0.1", 0))) as node, attached(sturdyref=endo["websocket"]) as lab:
        ours = node.register(node.vat.spawn(methods({"describe": lambda: {"b": calling.pack(answer), "aa": 1}})))
        got = await lab.send(Symbol("describe"), ours.peer.designator, ours.peer.hint("url"), list(ours.swiss))
        assert (calling.unpack(got["b"]), got["aa"]) == (answer, 1)


@in_loop
async def test_the_same_values_cross_to_goblins_and_back(goblins_socket):
    async with attached(socket=goblins_socket) as lab:
        assert await lab.call("echo", *VALUES, "🦉") == [*VALUES, "🦉"]


@in_loop
async def test_endo_with_the_framing_of_goblins_gets_a_hint(endo):
    async with attached(sturdyref=endo["tcp-testing-only"], timeout_seconds=1) as lab:
        with pytest.raises(ZooError, match=r'no hello.*framing = "length"'):
            await lab.call("echo")


@in_loop
async def test_goblins_with_the_framing_of_endo_gets_a_hint_and_a_missing_socket_none(goblins_socket):
    async with attached(socket=goblins_socket, framing="length", timeout_seconds=1) as lab:
        with pytest.raises(ZooError, match=r'no hello.*framing = "bare"'):
            await lab.call("echo")
    async with attached(socket=f"{goblins_socket}.gone") as lab:
        with pytest.raises(ZooError, match="Check its vat"):
            await lab.call("echo")


def test_a_message_has_its_keys_in_the_order_of_javascript():
    sent = []
    session = Session(still_vat(), Peer("test", "a"), lambda swiss: None, sent.append)
    session.bootstrap.send_only([{"b": 1, "\uffff": 2, "🦉": 3, "aa": 4}])
    drain(session.vat)
    assert '{2"aa4+1"b1+4"🦉3+3"\uffff2+}'.encode() in sent[0]


def test_the_null_and_the_zero_of_endo():
    assert encode(for_endo([None, {"a": -0.0}])) == b"[<4'null>{1\"aD" + bytes(8) + b"}]"
    assert as_plain([record("null"), record("null", 1)]) == [None, ["null", 1]]


def test_a_hello_may_be_signed_with_its_hints_in_the_order_of_endo():
    key, there = SigningKey(), Peer("test", "a", {"b": "1", "aa": "2"}).to_record()
    signature = _signature(key._key.sign(encode(record("my-location", there), as_endo=True)))
    assert read_hello(("1.0", key.public.to_wire(), there, signature))[0] == key.public
