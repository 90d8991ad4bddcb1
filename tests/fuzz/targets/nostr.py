"""Text, keys, secrets, and all that a relay can send. What lies behind a signature or a cipher is changed inside it."""

import json
import os
from contextlib import suppress
from dataclasses import asdict

import bech32
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from bridges.authority import commands
from bridges.nostr import relay
from identities.keys import Key
from identities.keystore import OPERATIONAL, KeyStore
from identities.nostr import dm, nip04, nip19, nip44
from identities.nostr.events import sign_event, verify_event
from identities.secrets import Mask, SecretStore
from tests.fuzz.harness import NOW, OURS, THEIRS, any_json, run, scratch, target, text
from zoolib.errors import ZooError
from zoolib.text import decode, one_line, parse_json, to_json, visible
from zoolib.yaml_text import parse_yaml

NOTE = {"kind": 1, "content": "Hello.", "tags": [["p", OURS.public]], "created_at": NOW}
EVENT = sign_event(THEIRS, **NOTE)
RUMOR = NOTE | {"kind": dm.CHAT, "pubkey": THEIRS.public}
CONVERSATION = nip44.conversation_key(OURS, THEIRS.public)
YAML_WORDS = [
    *"&a *a <<: !!set !!binary !!int !!float !!timestamp !!omap ? | > [ ] { } , 0x 0b 1: .inf .nan ~ ' #".split(),
    *("2026-01-01", "- ", ": ", "\n ", "\n- ", "---\n", '"\\ud800"', '"\\0"', "0x" + "f" * 4000),
]
SECRET = "tok/en-1234"


def signed(fields):
    """The event with these fields and a good signature. If they cannot be signed, the fields as they are."""
    with suppress(TypeError, ValueError, KeyError):
        return sign_event(THEIRS, fields["kind"], fields["content"], fields["tags"], fields["created_at"])
    return fields


@target(bytes, "é\r\nb".encode("utf-16"), b"\xef\xbb\xbfa\rb", words=[b"\xff\xfe\0\0", b"\xfe\xff", b"\r\n"])
def saved_text(data):
    found = decode(data)
    assert not set(found) & set("\r\0")
    return found


@target(any_json, '"a\\u001b[0m \\ud800\\n\\u202e"')
def shown_text(value):
    shown, line = visible(str(value)), one_line(str(value), 20)
    assert visible(shown) == shown and "\x1b" not in shown
    assert len(line) <= 20 and len(line.splitlines()) <= 1
    return [shown, line]


@target(bytes, {"a": [1, 2.5, None, "é"]}, words="NaN 1e999 \\ud83d \\ude00 [ ]", size=1 << 20)
def json_text(data):
    value = parse_json(data)
    assert parse_json(to_json(value)) == value
    return value


@target(text, "a: &x [1, {b: 2026-01-01}]\nc: *x\nd: |\n  text\n", words=YAML_WORDS, size=1 << 20)
def yaml_text(untrusted):
    return len(str(parse_yaml(untrusted)).encode())


@target(bytes, OURS.nsec, OURS.secret.hex() + "\n", words="nostr: nsec1 npub1", size=4096)
def key_file(data):
    key = KeyStore(scratch("keys", {"keys": data})).load(OPERATIONAL)
    assert Key.parse(key.nsec).public == key.public
    return key.npub


@target(text, THEIRS.npub, f"nostr:{THEIRS.public}", words="nprofile1 npub1 nostr:")
def public_key(untrusted):
    public = nip19.parse_public(untrusted)
    assert nip19.parse_public(nip19.npub(public)) == public
    return public


@target(bytes, b"\1\3wss\0\x20" + bytes.fromhex(THEIRS.public), size=4096)
def nprofile(fields):
    return nip19.parse_public(bech32.bech32_encode("nprofile", bech32.convertbits(fields, 8, 5)))


@target(bytes, b"07" * 32 + b"\n", size=256)
def secrets_key(data):
    label, nonce = b"zoo-secrets-1\n", os.urandom(12)
    sealed = label + nonce + ChaCha20Poly1305(b"\7" * 32).encrypt(nonce, b'{"a": "b"}', label)
    folder = scratch("secrets", {"secrets.key": data, "secrets.enc": sealed})
    return SecretStore(folder, folder).read()


@target(text, f"a {SECRET} b|tok|/en-1234 {OURS.nsec[:9]}|{OURS.nsec[9:]}", words=[SECRET, OURS.nsec, "|", "tok", "İ"])
def masked_stream(untrusted):
    (mask := Mask()).learn([SECRET])
    stream = mask.stream()
    shown = "".join(map(stream.feed, untrusted.split("|", 200))) + stream.flush()
    assert SECRET not in shown.lower() and OURS.nsec not in shown.lower()
    return shown


@target(any_json, EVENT, NOTE)
def nostr_event(value):
    event = verify_event(value if isinstance(value, dict) and "sig" in value else signed(value))
    assert verify_event(parse_json(to_json(event))) == event
    return event


@target(
    bytes,
    [["EVENT", "zoo0", EVENT], ["EOSE", "zoo0"], ["OK", EVENT["id"], True, ""]],
    [["AUTH", "challenge"], ["CLOSED", "zoo0", "auth-required: no"], ["OK", EVENT["id"], False, "blocked: no"]],
    words="EVENT OK EOSE CLOSED AUTH NOTICE zoo0",
    size=relay.MAX_FRAME,
)
def relay_messages(data):
    async def hear(messages):
        line, events = relay.Relay("ws://relay.invalid", None, OURS), []
        subscription = line._subscriptions["zoo0"] = relay._Subscription({"kinds": [1]}, events.append)
        verdict = line._verdicts[EVENT["id"]] = line.gone
        for message in messages:
            line._take(message)
        assert all(event == EVENT for event in events)
        return [subscription.reason, line._challenge, verdict.done() and verdict.result()]

    messages = parse_json(data)
    return run(hear(messages[:20] if isinstance(messages, list) else [messages]))


@target(text, nip04.encrypt(THEIRS, OURS.public, "status"), words="?iv= = AAAA", size=relay.MAX_FRAME)
def nip04_payload(untrusted):
    return nip04.decrypt(OURS, THEIRS.public, untrusted)


@target(text, nip44.encrypt(CONVERSATION, "status"), size=relay.MAX_FRAME)
def nip44_payload(untrusted):
    with suppress(ZooError):
        sealed = nip44.encrypt(CONVERSATION, untrusted)
        assert nip44.decrypt(CONVERSATION, sealed) == untrusted
    return nip44.decrypt(CONVERSATION, untrusted)


@target(any_json, {"rumor": RUMOR, "seal": {"kind": dm.SEAL}, "wrap": {"kind": dm.GIFT_WRAP}}, size=32 << 10)
def direct_message(layers):
    def around(inner, fields):
        return signed(NOTE | {"content": nip44.encrypt(CONVERSATION, json.dumps(inner))} | fields)

    match layers:
        case {"rumor": rumor, "seal": dict(seal), "wrap": dict(wrap)}:
            message = dm.unseal(OURS, verify_event(around(around(rumor, seal), wrap)))
            assert message.sender == THEIRS.public
            assert type(message.kind) is type(message.created_at) is int
            return asdict(message)
    return None


@target(text, "/Ask sage, why?", "deny #12 too late", "zoo status.", words="approve approvals run help # /")
def dm_command(untrusted):
    command = commands.parse(untrusted)
    assert bool(command.approvals) == (command.name in ("approve", "deny"))
    return list(command)
