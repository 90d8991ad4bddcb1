"""Which hosts and addresses a list of hosts covers. No I/O.

An entry is `example.org`, `*.example.org` (the names below it), `*` (any name) or an address, each with an
optional port. Without one it means ports 80 and 443.
"""

import json
import re
import shlex
from collections.abc import Iterable, Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import TYPE_CHECKING, NamedTuple

from zoolib.errors import ZooError
from zoolib.text import one_line
from zoolib.urls import without_key

if TYPE_CHECKING:
    import httpx  # Slow to import, and every start loads this module.

Address = IPv4Address | IPv6Address
USUAL_PORTS = {"http": 80, "https": 443}
MAX_URL_CHARS = 2048

_ENTRY = re.compile(r"(?P<host>\*|(?:\*\.)?[\w-]+(?:\.[\w-]+)*|\[[0-9a-f:.]+\])\.?(?::(?P<port>[0-9]{1,5}))?")
_NAT64, _UNICAST, _PROTOCOLS = map(ip_network, ("64:ff9b::/96", "2000::/3", "192.0.0.0/24"))


class Place(NamedTuple):
    host: str  # ASCII and lower case; an address is in its shortest form.
    port: int | None = None

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port is None else f"{host}:{self.port}"

    @property
    def entry(self) -> str:
        """Spell the place as an operator would write it in a grant."""
        return str(Place(self.host) if self.port in USUAL_PORTS.values() else self)

    def covers(self, other: "Place") -> bool:
        """Whether this entry covers the other place.

        No wildcard covers an address that is not public: that must stand in the grant itself.
        """
        address = address_of(other.host)
        anywhere = self.host == "*" and (address is None or is_public(address))
        below = self.host.startswith("*.") and other.host.endswith(self.host[1:]) and address is None
        same_port = other.port == self.port or (self.port is None and other.port in USUAL_PORTS.values())
        return same_port and (anywhere or below or self.host == other.host)


def parse_entry(written: str) -> Place:
    import httpx

    found = _ENTRY.fullmatch(written.strip().lower())
    try:
        if not found or not 0 < int(found["port"] or 1) < 65536:
            raise httpx.InvalidURL(written)
        name = found["host"].lstrip("*.")
        host = name and _host_of(httpx.URL(f"http://{name}"))
    except (httpx.InvalidURL, ValueError):
        forms = "example.org, *.example.org or 127.0.0.1:8080"
        raise ValueError(f"{written[:80]!r} is no host; write it with no scheme or path, like {forms}") from None
    return Place(found["host"].removesuffix(name) + host, int(found["port"]) if found["port"] else None)


def parse_url(untrusted: str, most: int = MAX_URL_CHARS) -> "httpx.URL":
    import httpx

    if len(untrusted) > most:
        raise ZooError(f"a URL may have {most:,} characters")
    try:
        url = httpx.URL(untrusted.strip())
        usable = url.scheme in USUAL_PORTS and url.host and 0 < (1 if url.port is None else url.port) < 65536
        usable = usable and bool(_ENTRY.fullmatch(str(place_of(url)))) and not re.search(r"\*|\.\.", url.host)
    except (httpx.InvalidURL, ValueError):
        usable = False
    if not usable:
        raise ZooError(f"{one_line(without_key(untrusted), 100)!r} is no URL like https://example.org/page")
    if url.userinfo:
        raise ZooError("a URL may hold no user name or password")
    return url.copy_with(fragment=None)


def place_of(url: "httpx.URL") -> Place:
    return Place(_host_of(url), url.port or USUAL_PORTS[url.scheme])


def covers(scope: Iterable[str], place: Place) -> bool:
    return any(parse_entry(entry).covers(place) for entry in scope)


def may_dial(scope: Iterable[str], address: str, port: int | None) -> bool:
    """Whether a name that the grant covers may be reached at this address."""
    return is_public(ip_address(address)) or covers(scope, Place(str(ip_address(address)), port))


def is_public(address: Address) -> bool:
    if isinstance(address, IPv4Address):
        return address.is_global and not address.is_multicast and address not in _PROTOCOLS
    if address in _NAT64:
        return is_public(IPv4Address(int(address) & 0xFFFFFFFF))
    return address in _UNICAST and address.is_global and not address.sixtofour and not address.teredo


def widening(soul: str, scope: Sequence[str], places: Iterable[Place]) -> str:
    """Give the command that adds these places to a soul's grant."""
    entries = list(dict.fromkeys([*scope, *(place.entry for place in places)]))
    return f"zoo config set souls.{soul}.caps.web {shlex.quote(json.dumps(entries))}"


def _host_of(url: "httpx.URL") -> str:
    host = url.raw_host.decode("ascii").lower().removesuffix(".")
    return str(address_of(host) or host)


def address_of(host: str) -> Address | None:
    """Give the address that a host spells, or None for a name."""
    try:
        return ip_address(host)
    except ValueError:
        return None
