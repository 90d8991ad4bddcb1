"""Says what the operator can do when a relay refuses something."""

from bridges.nostr.dial import Dialer
from bridges.nostr.relay import RATE_LIMITED, Relay, prefix_of

NO_LIST = (
    "no relay in nostr.relays holds your DM relay list (kind 10050), so DMs go only to those relays; "
    "publish the list there, or add one of your client's relays to nostr.relays"
)
OWN_KEY = "nostr.operator is this Zoo's own npub, so no DM reaches you; set it to the npub of your Nostr client"
_RAISE_LIMIT = "Raise its rate limit for this machine, or use another relay."


def cure_for_dialing(url: str, dialer: Dialer, reason: str = "") -> str:
    if "HTTP 429" in reason:  # khatru's suggested limit is ten connections, and then one in five minutes.
        return _RAISE_LIMIT
    if dialer.lacks_tor(url):
        return "Set nostr.proxy, such as socks5://127.0.0.1:9050."
    if dialer.private_hosts is None:
        return "Start it, or correct its URL."
    return "It is on a DM relay list. Take it off, or add it to nostr.relays if an address rule or firewall stops it."


def cure_for(relay: Relay, reason: str) -> str:
    prefix = prefix_of(reason)
    if prefix == RATE_LIMITED:
        return _RAISE_LIMIT
    if prefix in ("auth-required", "restricted") and relay.login_doubt:
        return cure_for_login(relay)
    if prefix in ("auth-required", "restricted") and not relay.challenged.is_set():
        return "It wants AUTH and sends no challenge. Turn on its NIP-42, or use another relay."
    if prefix in ("auth-required", "restricted", "blocked"):
        return f"Have it admit {relay.key.npub}, the souls' keys and gift wraps from any key, or use another relay."
    if prefix == "invalid":
        return "Check this machine's clock and the relay's limits on age and size, or use another relay."
    return "Change the relay's rules, or use another relay."


def cure_for_login(relay: Relay) -> str:
    """Name the setting without which no AUTH passes. strfry ships with it empty, nostr-rs-relay with an example."""
    return (
        f"To AUTH {relay.login_doubt}. Tell the relay that its address is {relay.url}: relay.auth.serviceUrl in "
        "strfry, info.relay_url in nostr-rs-relay, ServiceURL in khatru."
    )
