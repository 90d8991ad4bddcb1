"""Whose signature an event bears, by the Zoo's keys of today and its retired ones."""

import json
import re
from collections.abc import Iterator
from typing import IO, TypedDict

from bridges.host.messages import Json
from bridges.host.paths import Home
from bus.signal import parse_signal
from identities.keystore import OPERATIONAL, KeyStore
from identities.nostr.events import verify_event
from prime.home.setup import prime_key
from prime.settings.schema import Settings
from zoolib.errors import UsageError, ZooError
from zoolib.text import decode

MAX_BYTES = 256 << 20
HANDOVER_SECONDS = 60  # A soul that is awake keeps its old key until it has been restarted.
_VALUE = re.compile(r"\S")


class Judgement(TypedDict):
    """One line of `zoo keys verify --json`."""

    id: str
    signer: str | None
    retired: int | None  # When the signer's key was retired, if it was.
    valid: bool
    verdict: str


class Signers:
    def __init__(self, home: Home, settings: Settings) -> None:
        roots = settings.paths.under(home)
        store = KeyStore(roots.kapnet)
        self._keys: dict[str, tuple[str, int | None]] = {
            old.public: (old.identity, old.until) for old in store.retired()
        }
        for identity in (OPERATIONAL, *(soul.identity for soul in settings.souls.values())):
            if key := store.load(identity):
                self._keys[key.public] = identity, None
        self._keys[prime_key(roots).public] = "prime", None

    def judge(self, untrusted: object) -> Judgement:
        """Say who signed a Nostr event, or a signal that holds one. Of a signal, the data must be what was signed."""
        given = untrusted if isinstance(untrusted, dict) else {}
        row = Judgement(id=str(given.get("id", "")), signer=None, retired=None, valid=False, verdict="")
        if not given.get("event", given.get("sig")):
            return row | {"verdict": "not signed"}
        try:
            event = verify_event(given.get("event", given))
            if "event" in given:
                _require_as_signed(given)
        except ZooError as error:
            return row | {"verdict": str(error)}
        if event["pubkey"] not in self._keys:
            return row | {"verdict": "signed, but with no key of this Zoo"}
        row["signer"], row["retired"] = self._keys[event["pubkey"]]
        if row["retired"] and event["created_at"] > row["retired"] + HANDOVER_SECONDS:
            return row | {"verdict": "dated after its key was retired"}
        return row | {"valid": True, "verdict": "good, with a retired key" if row["retired"] else "good"}


def documents(untrusted: IO[bytes]) -> Iterator[object]:
    """Read one JSON value, or several in a row."""
    data = untrusted.read(MAX_BYTES + 1)
    try:
        if len(data) > MAX_BYTES:
            raise ZooError(f"it may have {MAX_BYTES >> 20} MiB")
        text, decoder, at = decode(data), json.JSONDecoder(), 0
        while start := _VALUE.search(text, at):
            value, at = decoder.raw_decode(text, start.start())
            yield value
    except (ZooError, ValueError, RecursionError) as error:
        raise UsageError(f"expected signals or events in JSON: {error}") from None


def _require_as_signed(given: Json) -> None:
    signed = parse_signal(given["event"]).as_json()
    if changed := [key for key in ("signal", "from", "data") if given.get(key) != signed[key]]:
        raise ZooError(f"its {' and '.join(changed)} is not what was signed")
