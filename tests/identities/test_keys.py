import csv
import json

import nostr_sdk
import pytest

from identities.keys import Key, verify
from identities.keystore import KeyStore
from identities.nostr.events import sign_event, verify_event
from zoolib.errors import ZooError
from zoolib.folder import Folder


def test_the_bip340_vectors(vectors):
    rows = list(csv.DictReader((vectors / "bip340-test-vectors.csv").read_text().splitlines()))
    assert len(rows) == 19
    for row in rows:
        public, message, signature = (bytes.fromhex(row[name]) for name in ("public key", "message", "signature"))
        assert verify(public, message, signature) == (row["verification result"] == "TRUE"), row["index"]
        if row["secret key"] and len(message) == 32:  # Nostr signs nothing but digests.
            key = Key.parse(row["secret key"])
            assert (key.public, key.sign(message, bytes.fromhex(row["aux_rand"]))) == (public.hex(), signature)


def test_names_and_events_agree_with_another_library():
    theirs = nostr_sdk.Keys.generate()
    key = Key.parse(theirs.secret_key().to_bech32())
    assert (key.npub, key.secret.hex()) == (theirs.public_key().to_bech32(), theirs.secret_key().to_hex())
    event = sign_event(key, 1, 'quotes " \\ \n \x1b \u2028 é 🦊', [["t", "x"]], 1)
    assert nostr_sdk.Event.from_json(json.dumps(event)).verify()
    assert key.secret.hex() not in repr(key)


@pytest.mark.parametrize("change", [{"content": "b"}, {"sig": "0" * 128}, {"kind": True}, {"tags": [[1]]}, {"id": 5}])
def test_a_changed_event_is_refused(change):
    event = sign_event(Key.generate(), 1, "a", [], 1)
    assert verify_event(event | {"extra": 1}) == event
    with pytest.raises(ZooError):
        verify_event(event | change)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["sk.hex", "nsec"])
def test_either_secret_file_is_adopted_however_it_was_saved(tmp_path, name, encoding):
    key, folder = Key.generate(), tmp_path / "identities/ambassador"
    folder.mkdir(parents=True)
    saved = f" {(key.nsec if name == 'nsec' else key.secret.hex()).upper()}\r\n".encode(encoding)
    (folder / name).write_bytes(saved)
    assert KeyStore(tmp_path).ensure("herald").npub == key.npub
    assert (folder / name).read_bytes() == saved
    modes = {path.name: path.stat().st_mode & 0o777 for path in folder.iterdir()}
    assert modes == dict.fromkeys(["sk.hex", "pk.hex", "npub", "nsec"], 0o600)


@pytest.mark.parametrize(
    "files",
    [
        {"sk.hex": ""},
        {"sk.hex": "ab" * 31},
        {"sk.hex": "00" * 32},
        {"nsec": Key.generate().nsec[:-1] + "b"},
        {"nsec": Key.generate().npub},
        {"npub": Key.generate().npub},
        {"sk.hex": "11" * 32, "nsec": Key.generate().nsec},
        {"sk.hex": "11" * 32, "pk.hex": Key.generate().public},
    ],
    ids=["empty", "short", "zero", "checksum", "public as secret", "public only", "two secrets", "wrong public"],
)
def test_a_damaged_key_is_reported_and_left_alone(tmp_path, files):
    folder = tmp_path / "identities/sage"
    folder.mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    with pytest.raises(ZooError, match="identities/sage/") as raised:
        KeyStore(tmp_path).ensure("sage")
    assert not any(text and text in str(raised.value) for text in files.values())
    assert {path.name: path.read_text() for path in folder.iterdir()} == files


@pytest.mark.parametrize("identity", ["sage", "hermqube"])
def test_a_replaced_key_is_kept(tmp_path, identity):
    store, new = KeyStore(tmp_path), Key.generate()
    old = store.ensure(identity)
    retired = store.replace(identity, new)
    assert store.load(identity).npub == new.npub
    assert old.secret.hex() in (retired if retired.is_file() else retired / "sk.hex").read_text()


@pytest.mark.parametrize(
    ("spelling", "says"),
    [("# Mine.\n{}", "3 words or lines"), ('"{}"', "character 1 is no letter"), ("0x{}", "character 2 is no hex")],
)
def test_what_stands_around_a_key_is_named_and_the_key_is_not(spelling, says):
    with pytest.raises(ZooError, match=says) as raised:
        Key.parse(spelling.format("ab" * 32))
    assert "abab" not in str(raised.value)


@pytest.mark.parametrize("identity", ["sage", "hermqube"])
def test_a_replacement_that_a_crash_cut_short_is_finished_with_the_key_that_was_given(tmp_path, monkeypatch, identity):
    store, new, move = KeyStore(tmp_path), Key.generate(), Folder.move
    old = store.ensure(identity)

    def move_and_crash(*arguments):
        move(*arguments)
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Folder, "move", move_and_crash)
        store.replace(identity, new)
    assert store.ensure(identity).public == new.public
    assert [retired.public for retired in store.retired()] == [old.public]
