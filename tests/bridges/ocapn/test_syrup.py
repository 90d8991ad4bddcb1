import math
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bridges.ocapn.framing import Framer
from bridges.ocapn.handshake import SigningKey, hello, session_id, signature_bytes
from bridges.ocapn.limits import DEFAULT, Limits, ProtocolError
from bridges.ocapn.locators import Peer, Sturdyref
from bridges.ocapn.syrup import Record, Symbol, SyrupError, decode, encode, record

keys = st.text(max_size=12) | st.binary(max_size=12) | st.builds(Symbol, st.text(max_size=12)) | st.integers()
values = st.recursive(
    keys | st.none() | st.booleans() | st.floats(allow_nan=False),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(keys, inner, max_size=4)
        | st.frozensets(keys, max_size=4)
        | st.builds(Record, inner, st.lists(inner, min_size=1, max_size=3).map(tuple))
    ),
    max_leaves=10,
)


@pytest.mark.parametrize(
    ("value", "wire"),
    [
        (False, b"f"),
        (0, b"0+"),
        (-7, b"7-"),
        ("é", '2"é'.encode()),
        (Symbol("fetch"), b"5'fetch"),
        ([1, b"abc"], b"[1+3:abc]"),
        (record("desc:export", 0), b"<11'desc:export0+>"),
        ({"aa": 2, "b": 1}, b'{1"b1+2"aa2+}'),
        (frozenset({2, 1}), b"#1+2+$"),
        (1.5, b"D\x3f\xf8" + bytes(6)),
        (None, b"<4'void>"),
    ],
)
def test_the_canonical_form(value, wire):
    assert encode(value) == wire
    assert decode(wire) == value
    assert type(decode(wire)) is type(value)


def test_other_spellings_are_read():
    assert decode(b' { 2"aa 2+\n1"b F\x3f\xc0\x00\x00 } ') == {"aa": 2, "b": 1.5}
    assert encode(-math.nan) == b"D\x7f\xf8" + bytes(6)


@settings(max_examples=60)
@given(values)
def test_a_value_survives_the_wire(value):
    wire = encode(value)
    assert decode(wire) == value
    assert encode(decode(wire)) == wire


@given(values, st.data())
def test_damage_is_refused_cleanly_or_read_as_another_value(value, data):
    wire = encode(value)
    at = data.draw(st.integers(0, len(wire) - 1))
    with pytest.raises(SyrupError):
        decode(wire[:at])
    with suppress(SyrupError):
        read = encode(decode(wire[:at] + bytes([data.draw(st.sampled_from(b"[]<>{}#$:'\"+-09tfD\xff"))]) + wire[at:]))
        assert encode(decode(read)) == read


@pytest.mark.parametrize(
    ("wire", "why"),
    [
        (b"01+", "malformed"),
        (b"0-", "malformed"),
        (b"9" * 1025 + b"+", "1024 digits"),
        (b"99999999999999999999:", "cut short"),
        (b"[" * 65 + b"]" * 65, "deeper than 64"),
        (b"[" + b"t" * 40_000 + b"]", "32,768 values"),
        (b'3"\xed\xa0\x80', "UTF-8"),
        (b"<>", "no label"),
        (b"[>", "no value starts"),
        (b"{1+t1+f}", "repeated"),
        (b"{1+}", "no value"),
        (b"{[]t}", "holds a list"),
        (encode(set(range(300))), "not text"),
        (b"tt", "follow"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_bad_input_is_named(wire, why):
    with pytest.raises(SyrupError, match=why):
        decode(wire)


@given(st.lists(values, min_size=1, max_size=3), st.sampled_from(["bare", "length"]), st.integers(1, 40))
def test_messages_come_out_whole_however_the_stream_is_cut(contents, framing, step):
    messages = [encode(record("op", content)) for content in contents]
    stream = b"".join(map(Framer(framing, DEFAULT).frame, messages))
    framer, taken = Framer(None, DEFAULT), []
    for at in range(0, len(stream), step):
        framer.feed(stream[at : at + step])
        taken += iter(framer.take, None)
    assert taken == messages
    assert framer.frame(messages[0]) == stream[: len(framer.frame(messages[0]))]


@pytest.mark.parametrize(
    "start", [b"101:", b"9" * 12, b"1x", b"<101:", b"<" + b"1" * 30, b"<" + b"[" * 60, b" " * 60, b"GET /"]
)
def test_a_message_is_refused_before_its_body_is_buffered(start):
    framer = Framer(None, Limits(message_bytes=100, digits=20, tokens=50))
    framer.feed(start)
    with pytest.raises(ProtocolError):
        framer.take()


def test_the_handshake_matches_known_values():
    a, b = SigningKey(b"\1" * 32), SigningKey(b"\2" * 32)
    assert a.public.id.hex() == "2d286aaab4800a1019d650b42e4e6b34042748b08fa2bdaf7b6583c780825355"
    assert session_id(b.public, a.public).hex() == "6b248816eff9da5d1c6f08f46a0d688471ebd75819daf42f7bf7f8bd552923c0"
    greeting = hello(a, Peer("tcp-testing-only", "a", {"host": "127.0.0.1", "port": "1"}))
    assert signature_bytes(greeting.fields[3]).hex().startswith("f829f1c5726fcfbe0a4bcb75b0b3e64a68f3d31f27a9bbf0")


@given(st.text(min_size=1), st.dictionaries(st.text(min_size=1), st.text(), max_size=2), st.binary(min_size=1))
def test_a_sturdyref_survives_as_a_uri_and_as_a_record(designator, hints, swiss):
    sturdyref = Sturdyref(Peer("unix", designator, hints or None), swiss)
    for copy in (Sturdyref.parse(sturdyref.uri()), Sturdyref.from_record(decode(encode(sturdyref.to_record())))):
        assert (copy, copy.peer.hints) == (sturdyref, hints or None)


@pytest.mark.parametrize(
    "uri", ["", "https://a.b/s/c2VjcmV0", "ocapn://a/s/c2VjcmV0", "ocapn://a.b", "ocapn://a.b/s/A"]
)
def test_a_bad_uri_is_refused_without_repeating_it(uri):
    with pytest.raises(ValueError, match=r"expected a URI|needs /s/") as caught:
        Sturdyref.parse(uri)
    assert "c2VjcmV0" not in str(caught.value)


def test_a_sturdyref_prints_without_its_secret():
    assert "secret" not in repr(Sturdyref(Peer("unix", "a"), b"secret"))
