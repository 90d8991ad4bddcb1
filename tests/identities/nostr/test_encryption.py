import hashlib
import json
import time

import nostr_sdk as sdk
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from identities.keys import Key
from identities.nostr import dm, nip04, nip19, nip44
from identities.nostr.events import sign_event, verify_event
from zoolib.errors import ZooError

ALICE, BOB, EVE = (Key(bytes([n]) * 32) for n in (1, 2, 3))
SDK_BOB = sdk.Keys.parse(BOB.nsec)
unhex = bytes.fromhex


@pytest.fixture(scope="module")
def v2(vectors):
    return json.loads((vectors / "nip44.vectors.json").read_text())["v2"]


def test_nip44_valid_vectors(v2):
    valid = v2["valid"]
    for case in valid["get_conversation_key"]:
        assert nip44.conversation_key(Key(unhex(case["sec1"])), case["pub2"]).hex() == case["conversation_key"]
    for case in valid["get_message_keys"]["keys"]:
        keys = nip44.message_keys(unhex(valid["get_message_keys"]["conversation_key"]), unhex(case["nonce"]))
        assert [key.hex() for key in keys] == [case["chacha_key"], case["chacha_nonce"], case["hmac_key"]]
    for size, padded in valid["calc_padded_len"]:
        assert nip44.padded_length(size) == padded
    for case in valid["encrypt_decrypt"]:
        key = nip44.conversation_key(Key(unhex(case["sec1"])), Key(unhex(case["sec2"])).public)
        assert nip44.encrypt(key, case["plaintext"], unhex(case["nonce"])) == case["payload"]
        assert nip44.decrypt(key, case["payload"]) == case["plaintext"]
    for case in valid["encrypt_decrypt_long_msg"]:
        key, text = unhex(case["conversation_key"]), case["pattern"] * case["repeat"]
        payload = nip44.encrypt(key, text, unhex(case["nonce"]))
        assert hashlib.sha256(payload.encode()).hexdigest() == case["payload_sha256"]
        assert nip44.decrypt(key, payload) == text


def test_nip44_invalid_vectors(v2):
    for size in v2["invalid"]["encrypt_msg_lengths"]:
        with pytest.raises(ZooError):
            nip44.encrypt(bytes(32), "a" * size)
    for case in v2["invalid"]["get_conversation_key"]:
        with pytest.raises(ZooError):
            nip44.conversation_key(Key(unhex(case["sec1"])), case["pub2"])
    for case in v2["invalid"]["decrypt"]:
        with pytest.raises(ZooError):
            nip44.decrypt(unhex(case["conversation_key"]), case["payload"])


@settings(max_examples=25)
@given(st.text(min_size=1))
def test_both_ciphers_agree_with_nostr_sdk(text):
    alice, key = sdk.PublicKey.parse(ALICE.npub), nip44.conversation_key(ALICE, BOB.public)
    assert SDK_BOB.nip44_decrypt(alice, nip44.encrypt(key, text)) == text
    assert nip44.decrypt(key, SDK_BOB.nip44_encrypt(alice, text)) == text
    assert SDK_BOB.nip04_decrypt(alice, nip04.encrypt(ALICE, BOB.public, text)) == text
    assert nip04.decrypt(ALICE, BOB.public, SDK_BOB.nip04_encrypt(alice, text)) == text


@pytest.mark.parametrize("payload", ["", "abc", "?iv=", "AAAA?iv=AAAA", "é?iv=é", "A" * 24 + "?iv=" + "A" * 22 + "=="])
def test_a_malformed_nip04_payload_is_an_error(payload):
    with pytest.raises(ZooError):
        nip04.decrypt(ALICE, BOB.public, payload)


def test_a_wrap_hides_its_sender_and_date_and_keeps_its_id():
    now = time.time()
    wraps = [verify_event(dm.seal(ALICE, BOB.public, dm.CHAT, "Hello.", now)) for _ in range(8)]
    assert len({wrap["pubkey"] for wrap in wraps} - {ALICE.public}) == 8
    assert min(wrap["created_at"] for wrap in wraps) < now - 600
    (message,) = {dm.unseal(BOB, wrap) for wrap in wraps}
    assert (message.sender, message.text, message.created_at) == (ALICE.public, "Hello.", int(now))
    with pytest.raises(ZooError):
        dm.unseal(EVE, wraps[0])


def test_neither_a_rumor_nor_a_seal_can_borrow_a_name():
    def encrypted(key, value):
        return nip44.encrypt(nip44.conversation_key(key, BOB.public), json.dumps(value))

    rumor = {"pubkey": ALICE.public, "created_at": 1, "kind": 14, "tags": [], "content": "approve 1"}
    seal = sign_event(EVE, dm.SEAL, encrypted(EVE, rumor), [], 1)
    for inner, why in ((seal, "did not seal it"), (seal | {"pubkey": ALICE.public}, "id does not match")):
        with pytest.raises(ZooError, match=why):
            dm.unseal(BOB, sign_event(EVE, dm.GIFT_WRAP, encrypted(EVE, inner), [], 1))


def test_nip19_names_agree_with_nostr_sdk():
    profile = sdk.Nip19Profile(SDK_BOB.public_key(), [sdk.RelayUrl.parse("wss://relay.example.org/a/long/path")])
    for name in (profile.to_bech32(), f" nostr:{BOB.npub}\n", BOB.npub.upper(), BOB.public):
        assert nip19.parse_public(name) == BOB.public
    assert nip19.note("ab" * 32) == sdk.EventId.parse("ab" * 32).to_bech32()
    for wrong in (profile.to_bech32()[:-1], BOB.nsec, "f" * 64, ""):
        with pytest.raises(ZooError) as error:
            nip19.parse_public(wrong)
        assert BOB.nsec not in str(error.value)
