"""Direct messages: the old kind 4 (NIP-04), and a rumor in a seal in a gift wrap (NIP-17 and NIP-59)."""

import secrets
from dataclasses import dataclass

from identities.keys import Key
from identities.nostr import nip04, nip44
from identities.nostr.events import Event, event_id, sign_event, verify_event
from zoolib.errors import ZooError
from zoolib.text import parse_json, to_json

OLD_DM, SEAL, CHAT, GIFT_WRAP = 4, 13, 14, 1059
RELAYS, DM_RELAYS = 10002, 10050  # Where a key writes and reads (NIP-65), and where it takes DMs.
BACKDATE_SECONDS = 2 * 86400
_ADVERTISEMENT = "[//]: # (nip18)\n"  # Older versions of Amethyst put this in front of a kind 4 text.


@dataclass(frozen=True)
class Message:
    id: str  # The same however often it is wrapped again.
    kind: int  # `OLD_DM`, or the rumor's kind.
    sender: str  # Proved by a signature.
    receiver: str
    created_at: int
    text: str


def seal(key: Key, receiver: str, kind: int, text: str, now: float, *, lifetime: int | None = None) -> Event:
    """Make the event that carries `text`. With a `lifetime`, relays may drop it after that many seconds."""
    tags = [["p", receiver]]
    if kind == OLD_DM:
        expiry = [["expiration", str(int(now) + lifetime)]] if lifetime else []
        return sign_event(key, OLD_DM, nip04.encrypt(key, receiver, text), tags + expiry, int(now))
    rumor = {"pubkey": key.public, "created_at": int(now), "kind": kind, "tags": tags, "content": text}
    rumor["id"] = event_id(key.public, int(now), kind, tags, text)
    sealed = sign_event(key, SEAL, _encrypt(key, receiver, rumor), [], _backdated(now))
    wrapper, date = Key.generate(), _backdated(now)
    expiry = [["expiration", str(date + BACKDATE_SECONDS + lifetime)]] if lifetime else []
    return sign_event(wrapper, GIFT_WRAP, _encrypt(wrapper, receiver, sealed), tags + expiry, date)


def unseal(key: Key, event: Event) -> Message:
    """Open a verified event that is addressed to `key`."""
    if event["kind"] == OLD_DM:
        text = nip04.decrypt(key, event["pubkey"], event["content"]).removeprefix(_ADVERTISEMENT)
        return Message(event["id"], OLD_DM, event["pubkey"], key.public, event["created_at"], text)
    sealed = verify_event(_decrypt(key, event))
    if (event["kind"], sealed["kind"]) != (GIFT_WRAP, SEAL):
        raise ZooError("expected a seal in a gift wrap")
    match _decrypt(key, sealed):
        case {"pubkey": sender, "created_at": int(date), "kind": int(kind), "tags": list(tags), "content": str(text)}:
            if sender != sealed["pubkey"]:
                raise ZooError("the message claims an author who did not seal it")
            if not isinstance(date, bool) and not isinstance(kind, bool):
                return Message(event_id(sender, date, kind, tags, text), kind, sender, key.public, date, text)
    raise ZooError("the seal holds no event")


def _encrypt(key: Key, receiver: str, value: object) -> str:
    return nip44.encrypt(nip44.conversation_key(key, receiver), to_json(value))


def _decrypt(key: Key, event: Event) -> object:
    return parse_json(nip44.decrypt(nip44.conversation_key(key, event["pubkey"]), event["content"]))


def _backdated(now: float) -> int:
    return int(now) - secrets.randbelow(BACKDATE_SECONDS)
