import io
import json
import time

from bus.signal import sign_signal
from identities.keys import Key
from identities.keystore import KeyStore
from prime.home.setup import initialise
from prime.home.signers import Signers, documents
from prime.settings.load import load


def signed(key, when=None):
    return sign_signal(key, "alert", "herald", "broadcast", {"text": "Hello."}, when or time.time()).as_json()


def test_what_an_old_key_signed_stays_verifiable(new_zoo):
    initialise(new_zoo.home, print)
    store = KeyStore(new_zoo.roots.kapnet)
    old = store.load("herald")
    before = signed(old)
    new_zoo.cli("keys", "rotate", "herald")
    for secret in ("sk.hex", "nsec"):
        next(new_zoo.roots.kapnet.glob(f"retired/herald-*/{secret}")).unlink()

    (herald,) = (row for row in new_zoo.lines("keys", "list") if row["name"] == "herald")
    assert [retired["npub"] for retired in herald["retired"]] == [old.npub] != [herald["npub"]]
    both = json.dumps(before, indent=2) + json.dumps(signed(store.load("herald"))["event"])
    verdicts = [(row["signer"], row["verdict"]) for row in new_zoo.lines("keys", "verify", input=both)]
    assert verdicts == [("herald", "good, with a retired key"), ("herald", "good")]


def test_rotating_a_shared_key_names_all_who_share_it(new_zoo):
    new_zoo.configure({"souls.scribe.identity": "hermqube", "souls.sentry.identity": "hermqube"})
    assert "the key of scribe, sentry." in new_zoo.cli("keys", "rotate", "scribe").stderr


def test_nothing_else_passes(new_zoo):
    initialise(new_zoo.home, print)
    store = KeyStore(new_zoo.roots.kapnet)
    old = store.load("hermqube")
    good = signed(old)
    store.replace("hermqube", Key.generate())
    signers = Signers(new_zoo.home, load(new_zoo.home))
    assert signers.judge(good)["signer"] == "hermqube"
    bad = [
        signed(old, time.time() + 3600),
        signed(Key.generate()),
        good | {"data": {"text": "Changed."}},
        good | {"event": good["event"] | {"content": "{}"}},
        good | {"event": None},
        [],
    ]
    verdicts = [signers.judge(each) for each in documents(io.BytesIO("\n".join(map(json.dumps, bad)).encode()))]
    assert [row["valid"] for row in verdicts] == [False] * len(bad)
