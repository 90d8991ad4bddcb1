"""Signals on each of their ways: files, the bus, the control socket, links between Zoos, and Kapnet."""

import asyncio
import base64
import io
import json
import os
import zlib
from contextlib import closing, contextmanager, suppress
from functools import cache
from types import SimpleNamespace

import msgpack

from bridges.host.control import ControlApi
from bridges.host.result import Result
from bridges.kapnet import daemon, items, protocol
from bridges.kapnet.client import KapnetClient
from bridges.peers import envelope, frames
from bridges.peers.letters import Letters
from bus import wire, zmtp
from bus.files.inotify import Watcher
from bus.files.signalfile import MAX_FILE_BYTES, parse_signal_file
from bus.signal import EVENT_KIND, check_content, parse_signal, sign_signal
from prime.control import server as control
from prime.home import signers
from tests.fuzz.harness import NOW, OURS, THEIRS, any_json, plain_json, run, scratch, target, text
from tests.fuzz.targets.nostr import signed
from zoolib.database import Database
from zoolib.errors import ZooError
from zoolib.text import parse_json, to_json

CLOCK = SimpleNamespace(now=lambda: NOW, steady=lambda: 0.0)
SIGNAL = sign_signal(THEIRS, "request", "sage", "scribe@here", {"text": "Hello."}, NOW)
STAMPS = {"thread": "t1", "hops": 1, "urgent": False}
DROPPED = {"id": "f1", "type": "alert", "to": "sage@here", "timestamp": NOW, "data": '{"text": "x"}'}
LETTERS = [
    ["a", NOW, {"signal": STAMPS | {"event": SIGNAL.event}}],
    ["b", NOW, {"signal": STAMPS | {"dropped": DROPPED}}],
]
FRAME = frames.sign_frame(THEIRS, OURS.public, LETTERS, {"c": ""}, NOW)
TXXM = items.sign_txxm(THEIRS, "note", {"a": 1}, [], NOW)
KNOT = {"kind": items.KNOT, "content": "", "tags": items.mine(THEIRS.public, [TXXM["id"]], None, 8, NOW)}
CHILD = {"kind": items.TXXM, "content": [1], "tags": [["t", "note"], ["e", TXXM["id"]]], "created_at": NOW}
GOSSIP = {
    "head": [1, "ab"],
    "agrees": False,
    "cursor": [0, "0"],
    "heard": [0, "0"],
    "until": [1, "ab"],
    "items": [TXXM],
}


def signed_json(fields):
    """Its content may be given as a JSON value, so that the value is what gets changed."""
    if isinstance(fields, dict) and isinstance(fields.get("content"), dict | list):
        fields = fields | {"content": json.dumps(fields["content"])}
    return signed(fields)


@cache
def database():
    return Database(scratch("database") / "zoo.db")


@contextmanager
def undone():
    """So that no input depends on an earlier one."""
    with suppress(InterruptedError), database().transaction():
        yield
        raise InterruptedError


def stored(signal):
    check_content(signal.type, signal.to, signal.data)
    assert type(signal.timestamp) is int and signal.timestamp >= 0
    parse_json(to_json(signal.data))
    return signal.as_json()


@target(
    bytes,
    {"signal": "request", "from": "sage", "to": "scribe", "timestamp": NOW, "data": {"text": "…"}, "id": "a-1"},
    {"Signal": "Task-Complete", "timestamp": "2026-01-31T12:00:00+01:00"},
    {"signal": "alert", "timestamp": "1767225600000.5"},
    words=[*"timestamp id from to data Z 0001-01-01 9999-12-31 T23:59:59 +23:59 W01".split(), " UTC"],
    size=MAX_FILE_BYTES,
)
def signal_file(data):
    signal = parse_signal_file(data, inbox=None, default_id="file", now=NOW)
    assert signal.timestamp < 10**11 and signal.event is None
    return stored(signal)


@target(
    any_json,
    {"kind": EVENT_KIND, "content": {"text": "a"}, "tags": SIGNAL.event["tags"], "created_at": NOW},
    words="t from to broadcast alert @",
    size=2 << 20,
)
def signed_signal(fields):
    return stored(parse_signal(signed_json(fields)))


@target(
    any_json,
    {"reply": "a", "memory": {"k": 1}, "alerts": {"disk": "full"}, "transcript": [{"role": "user"}], "tape": "eJw="},
    {"error": "no", "conversation": [{"role": "user"}], "turns": [{"tokens": 3, "lessons": ["p-1"]}]},
    raises=(),
    size=2 << 20,
)
def run_result(value):
    return Result.parse(value).model_dump()


CALLS = [[1, "send", {"event": SIGNAL.event}], [None, "result", {"reply": "a"}], [0, False, ["denied", "no"]]]
MSGPACK_WORDS = [
    b"\x91",
    b"\xdc\xff\xff",
    b"\xdd\0\4\x90\0",
    b"\xde\xff\xff",
    b"\x81\xa0",
    b"\xd6\xff",
    b"\xc4\1",
    b"\xc0",
]


@target(
    bytes,
    zmtp.OPENING + b"".join(zmtp.frame(wire.pack(call)) for call in CALLS),
    words=[b"\0\0", b"\1\0", b"\2" + bytes(8), b"\4\5\4PING", b"\2" + b"\xff" * 8, b"\x05READY"],
    raises=(),
    size=2 * zmtp.MAX_FRAME,
)
def zmtp_stream(data):
    async def attend():
        reader, heard = asyncio.StreamReader(), []

        async def receive(message, back):
            heard.append(message)

        reader.feed_data(data)
        reader.feed_eof()
        await zmtp._attend(reader, SimpleNamespace(write=len, transport=SimpleNamespace(abort=list)), receive)
        assert all(len(message) <= zmtp.MAX_FRAME for message in heard)
        assert sum(len(message) + 2 for message in heard) <= len(data)
        return len(heard)

    return run(attend())


@target(bytes, *map(wire.pack, CALLS), words=MSGPACK_WORDS, size=zmtp.MAX_FRAME)
def bus_message(frame):
    async def send(body):
        return stored(parse_signal(body.get("event") if isinstance(body, dict) else None))

    async def result(body):
        return Result.parse(body).model_dump()

    async def converse():
        line = wire.Wire(SimpleNamespace(serve=lambda receive: receive(frame, replies.append)), handlers, len)
        asked = asyncio.ensure_future(line.call("run"))
        await asyncio.sleep(0)
        await line.serve()
        await asyncio.sleep(0)
        asked.cancel()
        answer = (await asyncio.gather(asked, return_exceptions=True))[0]
        assert isinstance(answer, ZooError | asyncio.CancelledError) or not isinstance(answer, Exception)
        return isinstance(answer, ZooError) and str(answer)

    replies, handlers = [], {"send": send, "result": result}
    refusal = run(converse())
    assert len(replies) <= 1
    return refusal or [msgpack.unpackb(reply) for reply in replies]


@target(bytes, b"a.json\0.b~\0\xff\n\0" + b"c" * 255, words=[b"\0", b"c" * 15], raises=(), size=4096)
def inotify_records(data):
    """Only the kernel writes them, so what can vary is the names of the files."""

    async def watch():
        with closing(Watcher(lambda label, name: heard.add(os.fsencode(name)))) as watcher:
            watcher.watch(folder, "label")
            for name in names:
                (file := folder / os.fsdecode(name)).touch()
                file.unlink()
            watcher._read()

    folder, heard = scratch("watched"), set()
    names = {name[:255] for name in data.replace(b"/", b"").split(b"\0")[:50]} - {b"", b".", b".."}
    if names:
        run(watch())
    assert heard == names
    return len(heard)


@target(bytes, {"method": "ask", "params": {"soul": "sage", "text": "Hello."}}, words="self emit", size=1 << 20)
def control_request(data):
    async def ask(soul: str, emit: control.Emit, text: str = "") -> list[str]:
        return [soul, text]

    async def read():
        reader = asyncio.StreamReader(control.MAX_REQUEST)
        reader.feed_data(data)
        reader.feed_eof()
        return await server.call(*await control._request(reader))

    server = control.ControlServer(home=None, roots=None, mask=None)
    server.add(type("AskApi", (ControlApi,), {"ask": staticmethod(ask)})())
    return run(read())


@target(bytes, SIGNAL.as_json(), f"{to_json(TXXM)}\n{to_json(SIGNAL.event)}", words="event sig id", size=1 << 20)
def signals_to_verify(data):
    judge = signers.Signers.__new__(signers.Signers)
    judge._keys = {THEIRS.public: ("sage", NOW)}
    return [judge.judge(value)["verdict"] for value in signers.documents(io.BytesIO(data))]


@target(
    any_json,
    {name: FRAME[name] for name in ("kind", "tags", "created_at")} | {"content": [LETTERS, {"c": "no"}]},
    size=frames.MAX_FRAME_BYTES,
)
def link_frame(fields):
    frame, letters = frames.parse_frame(signed_json(fields), OURS.public), Letters(database(), CLOCK)
    with undone():
        letters.settle("there", frame.verdicts, print)
        verdicts = letters.receive("there", frame.letters, lambda body: opened(body.get("signal")))
    answer = frames.sign_frame(OURS, THEIRS.public, [], verdicts, NOW)
    assert frames.parse_frame(answer, THEIRS.public).verdicts == verdicts
    return verdicts


@target(plain_json, STAMPS | {"event": SIGNAL.event}, STAMPS | {"dropped": DROPPED}, size=frames.MAX_FRAME_BYTES)
def link_envelope(value):
    return opened(value)


def opened(value):
    signal = envelope.open_envelope("there", value)
    assert signal.principal == signal.origin == "@there" and "@" not in signal.to
    return stored(signal)


@target(text, "\n".join(frames.cut(FRAME, 300)), words=["zoo-link ", "1/1", "/64", "=", "\n"], size=2 << 20)
def link_pieces(lines):
    return list(filter(None, map(frames.Joiner().add, lines.split("\n", 200))))


@target(bytes, FRAME, size=2 * frames.MAX_FRAME_BYTES)
def link_inflated(data):
    return frames.Joiner().add(f"zoo-link {'0' * 16} 1/1 {base64.b64encode(zlib.compress(data, 1)).decode()}")


@target(any_json, CHILD, KNOT | {"created_at": NOW}, words="e t knot nonce 8", size=protocol.MAX_LINE)
def kapnet_item(fields):
    item = items.parse_item(signed_json(fields))
    return parse_json(to_json({"result": [items.show_txxm(item.event)]})) if not item.is_knot else item.work


@cache
def kapnetd():
    async def nothing():
        pass

    operations = daemon.Operations(database(), CLOCK)
    operations._commit = nothing
    return daemon.Server(operations)


@target(
    any_json,
    [{"op": "submit", "event": CHILD}, {"op": "submit", "event": TXXM}, {"op": "query", "type": "note", "limit": 5}],
    [{"op": "submit", "event": TXXM}, {"op": "submit", "event": KNOT | {"created_at": NOW}}, {"op": "status"}],
    [{"op": "gossip_from", "peer": OURS.public, "message": GOSSIP}, {"op": "gossip_for", "peer": OURS.public}],
    [{"op": "follow", "after": [1, "ab"], "type": "note"}],
    words="op id author self status submit query follow",
    size=protocol.MAX_LINE,
)
def kapnet_requests(requests):
    answers, server = [], kapnetd()
    with undone():
        for request in requests[:8] if isinstance(requests, list) else [requests]:
            if isinstance(request, dict):
                request.pop("wait", None)
                request.pop("bits", None)
                request.update({"event": signed_json(request["event"])} if "event" in request else {})
            answers.append(run(server._reply(json.dumps(request).encode())))
    return all(answer["ok"] for answer in answers) and answers


@target(
    plain_json,
    {"txxms": 1, "orphans": 0, "tips": [TXXM["id"]], "knot": None, "digest": "ab", "events": [TXXM], "mark": [1, "ab"]}
    | {"id": "a", "state": "known", "message": {}, "agrees": True, "doubted": False, "progress": []},
    {"tags": KNOT["tags"], "created_at": NOW, "txxms": 1, "orphans": 0, "tips": [], "digest": "ab"}
    | {"knot": {"id": "a", "work": 256, "txxms": 1, "height": 1}},
    size=protocol.MAX_LINE,
)
def kapnet_answer(answer):
    async def call(op, **arguments):
        return answer

    (client := KapnetClient(None))._call = call
    results = []
    for ask in (
        lambda: client.submit(OURS, "note", 1, NOW),
        lambda: client.tie_knot(THEIRS, 8),
        lambda: client.follow((0, "0"), "note"),
        client.query,
    ):
        with suppress(ZooError):
            results.append(run(ask()))
    with suppress(ZooError):
        database().run("SELECT ?, ?", *run(client.growth((0, "0"))))
    return results
