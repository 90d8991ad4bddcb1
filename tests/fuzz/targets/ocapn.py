"""OCapN: all that a peer's bytes reach, and what is said inside its signatures and byte strings."""

from contextlib import suppress

from pydantic import ValidationError

from bridges.gateway.platforms import Heard
from bridges.host import calling
from bridges.objects import capability as objects
from bridges.ocapn import certificates, handshake
from bridges.ocapn.limits import DEFAULT, ProtocolError
from bridges.ocapn.locators import Peer, Sturdyref
from bridges.ocapn.syrup import Record, Symbol, decode, encode, record
from tests.fuzz import captp
from tests.fuzz.harness import plain_json, target, text

KEY = handshake.SigningKey(bytes(range(32)))
PEER = Peer("websocket", "abc", {"url": "ws://127.0.0.1:7070"})
GIVE = KEY.envelope(record("desc:handoff-give", KEY.public.to_wire(), PEER.to_record(), b"s", b"g", b"id"))
WORDS = [*"< > [ ] { } # $ t f 0+ 1- 0: 1'a 1\"a <4'void>".split(), b"D\x7f\xf8" + bytes(6), b"F\0\0\0\0"]


@target(bytes, *captp.seeds(), words=WORDS, raises=(), size=64 << 10)
def captp_session(data):
    return len(captp.check(data))


@target(bytes, encode([1, -2.5, {"a": {b"b"}}, GIVE]), words=WORDS, raises=ProtocolError, size=DEFAULT.message_bytes)
def syrup(data):
    canonical = encode(decode(data))
    assert len(encode(decode(canonical))) == len(canonical)
    return len(canonical)


@target(bytes, encode([handshake.VERSION, KEY.public.to_wire(), PEER.to_record()]), words=WORDS, raises=ProtocolError)
def captp_hello(data):
    if not (isinstance(fields := decode(data), list) and fields):
        return None
    key, peer = handshake.read_hello((*fields, KEY.sign(record("my-location", fields[-1]))))
    assert key == KEY.public and Peer.from_record(peer.to_record()) == peer
    return peer.uri()


@target(
    bytes,
    encode(GIVE),
    encode(KEY.envelope(record("desc:handoff-receive", b"s", b"r", 0, GIVE))),
    words=WORDS,
    raises=ProtocolError,
)
def captp_certificate(data):
    certificate = certificates.read_envelope(decode(data))
    assert isinstance(certificate.to_record(), Record)
    return [certificate.is_signed_by(KEY.public)]


@target(text, Sturdyref(PEER, b"swiss").uri(), words="ocapn:// /s/ ? & = . %2F %ff %00 #", raises=ValueError)
def sturdyref(uri):
    peer = Peer.parse(uri)
    assert (again := Peer.parse(peer.uri())) == peer and again.hints == peer.hints
    found = Sturdyref.parse(uri)
    assert Sturdyref.parse(found.uri()) == Sturdyref.from_record(decode(encode(found.to_record()))) == found
    return found.uri()


@target(bytes, {"path": "wiki/a.md", "text": 'a"\\', "n": [1, 2]}, words='" \\ [ , {', size=calling.MAX_JSON_BYTES)
def bridge_call(data):
    value = calling.unpack(data)
    assert calling.unpack(calling.pack(value)) == value
    return value


@target(bytes, b"[6'denied2\"no]", b"<10'desc:error2\"no>", words=WORDS, raises=())
def bridge_refusal(data):
    with suppress(ProtocolError):
        return str(calling.error_from("method", decode(data)))
    return None


@target(
    bytes,
    encode([2**70, float("inf"), {1: b"\xff", record("a", 1): {Symbol("b")}}, Sturdyref(PEER, b"swiss").to_record()]),
    words=WORDS,
    raises=ProtocolError,
    size=DEFAULT.message_bytes,
)
def object_answer(data):
    return [objects.as_plain(decode(data))]


@target(plain_json, {"id": "1", "sender": "2", "chat": "3", "name": "A", "text": "/status", "written": "1"}, raises=())
def chat_message(value):
    with suppress(ValidationError):
        return Heard.model_validate(value).model_dump()
    return None
