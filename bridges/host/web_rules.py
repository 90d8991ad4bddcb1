"""Which requests a grant of `web` or `network` allows. No I/O.

A bare host allows reading, and lets any other request wait for approval. `METHOD host/path` allows just that, unasked.
Servers differ in how they read a request, so an entry covers one only if it covers each way to read it.
"""

import re
import string
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Literal, NamedTuple
from urllib.parse import quote, unquote

from bridges.host.hosts import Place, parse_entry, place_of

if TYPE_CHECKING:
    import httpx  # Slow to import, and every start loads this module.

ANY = "*"  # In an entry, every method or one step of a path. In a request, a method that cannot be told.
READS = frozenset({"GET", "HEAD", "OPTIONS"})
METHOD = r"[A-Z][A-Z-]{0,23}"
# Each of these could lead a front server to another host than the one that was checked.
HOST_HEADERS = frozenset("host forwarded x-forwarded-host x-forwarded-server x-host x-original-host".split())
_METHOD_HEADERS = frozenset("x-http-method-override x-http-method x-method-override x-forwarded-method".split())
_PATH_HEADERS = frozenset(
    "x-original-url x-original-uri x-rewrite-url x-forwarded-uri x-forwarded-prefix destination".split()
)
_RULE = re.compile(rf"(?P<method>\*|{METHOD})\s+(?P<host>[^/\s]+)(?P<path>/[^\s?#]*)", re.IGNORECASE | re.ASCII)
_UNRESERVED = string.ascii_letters + string.digits + "-._~"
_PLAIN_STEP = re.compile(r"[^;?#\x00-\x20]+")

# The field `_method`, by which many frameworks let a POST stand for another method, as a form, JSON or a part names it.
_NAME = r"(?:[_.+]|%5f|%2e|%20|\\u005f)" + "".join(
    rf"(?:{c}|(?:%|\\u00)(?:{ord(c):x}|{ord(c.upper()):x}))" for c in "method"
)
_BEFORE, _AFTER = r"""(?:[&;](?:\+|%20)*|[{,]\s*"|name\*?\s*=\s*["']?)""", r"""(?=["'=;\[\r\n]|%5b|%00)"""
METHOD_FIELD = re.compile((_BEFORE + _NAME + _AFTER).encode(), re.IGNORECASE)

Decision = Literal["allow", "ask", "refuse"]


@dataclass(frozen=True)
class Request:
    """What the rules look at in a request."""

    place: Place
    methods: frozenset[str]  # Each that a server might take it for.
    path: str | None  # In normal form. None if servers could disagree about where it leads.

    @classmethod
    def of(cls, method: str, url: "httpx.URL", headers: Iterable[tuple[str, str]] = (), body: bytes = b"") -> "Request":
        path, _, query = url.raw_path.partition(b"?")
        named = [(header_name(name), value.strip().upper()) for name, value in headers]
        methods = {method, *(value for name, value in named if name in _METHOD_HEADERS)}
        if len(methods) > 2:
            methods = {method, ANY}
        if body and method in READS:
            methods.add("POST")
        if METHOD_FIELD.search(b"&" + query) or METHOD_FIELD.search(b"&" + body):
            methods.add(ANY)
        is_diverted = any(name in _PATH_HEADERS for name, _ in named)
        return cls(
            place_of(url),
            frozenset(each if re.fullmatch(METHOD, each) else ANY for each in methods),
            None if is_diverted else normal_path(path.decode("ascii")),
        )

    @property
    def is_read(self) -> bool:
        return self.methods <= READS

    def at(self, address: str) -> "Request":
        return replace(self, place=Place(address, self.place.port))


class Rule(NamedTuple):
    """One entry of a grant. A bare host has neither method nor path."""

    place: Place
    method: str = ""
    path: str = ""

    def __str__(self) -> str:
        return f"{self.method} {self.place}{self.path}" if self.method else str(self.place)

    def allows(self, method: str, place: Place, path: str | None) -> bool:
        """Whether such a request passes unasked."""
        if not self.place.covers(place):
            return False
        if not self.method:
            return method in READS
        has_method = self.method in (ANY, method) or (self.method, method) == ("GET", "HEAD")
        return has_method and (self.path == "/*" or (path is not None and _matches(self.path, path)))

    def covers(self, other: "Rule") -> bool:
        """Whether this entry allows all that the other does, asking included."""
        if other.method:
            return self.allows(other.method, other.place, other.path)
        return self.place.covers(other.place) and (self.method, self.path) in (("", ""), (ANY, "/*"))


@lru_cache(maxsize=4096)
def parse_rule(written: str) -> Rule:
    if len(written.split()) < 2:
        return Rule(parse_entry(written))
    found = _RULE.fullmatch(written.strip())
    if not found or "://" in written:
        form = "a method, a host and a path, with no scheme or query, like 'POST api.example.org/v1/notes/*'"
        raise ValueError(f"{written[:80]!r} is no rule; write {form}")
    path = normal_path(quote(found["path"], safe=string.punctuation))
    if path is None or any(ANY in step and step != ANY for step in path.split("/")):
        raise ValueError(f"{written[:80]!r} has no plain path; a * stands for a whole step, and none may be . or ..")
    return Rule(parse_entry(found["host"]), found["method"].upper(), path)


def decide(scope: Iterable[str], request: Request) -> Decision:
    rules = [rule for rule in map(parse_rule, scope) if rule.place.covers(request.place)]
    if all(any(rule.allows(method, request.place, request.path) for rule in rules) for method in request.methods):
        return "allow"
    return "ask" if any(not rule.method for rule in rules) else "refuse"


def narrows(scope: Iterable[str], within: Iterable[str]) -> bool:
    wider = list(map(parse_rule, within))
    return all(any(rule.covers(parse_rule(entry)) for rule in wider) for entry in scope)


def places(scope: Iterable[str]) -> list[Place]:
    """List the hosts that a grant names, whatever it allows there."""
    return list(dict.fromkeys(parse_rule(entry).place for entry in scope))


def entry_for(request: Request) -> str:
    """Give an entry that would allow this request."""
    if request.is_read:
        return request.place.entry
    method = next(iter(request.methods)) if len(request.methods) == 1 else ANY
    return f"{method} {request.place.entry}{'/*' if request.path is None else request.path}"


def header_name(name: str) -> str:
    """Spell a header's name as a server behind CGI would tell it from others."""
    return re.sub(r"[^a-z0-9]", "-", name.lower())


def normal_path(path: str) -> str | None:
    """Give a path in the normal form of RFC 3986, or None if some server would climb out of it."""

    def respell(found: re.Match[str]) -> str:
        return character if (character := chr(int(found[1], 16))) in _UNRESERVED else found[0].upper()

    decoded = _decoded(path)
    if decoded is None or any(re.match(r"\s*\.\.|\.(?:$|[;?#\x00-\x20])", step) for step in decoded.split("/")):
        return None
    return re.sub(r"%([0-9A-Fa-f]{2})", respell, path)


def _decoded(path: str) -> str | None:
    """Read a path as the most eager server does, which decodes it again and again."""
    for _ in range(4):
        try:
            before, path = path, unicodedata.normalize("NFKC", unquote(path, errors="strict")).replace("\\", "/")
        except UnicodeError:
            return None
        if path == before:
            return None if re.search(r"%u[0-9a-f]{4}", path, re.IGNORECASE) else path
    return None


def _matches(pattern: str, path: str) -> bool:
    """Whether a path fits, both as it is and decoded. A last * stands for all that follows."""
    return _fits(pattern, path) and _fits(_decoded(pattern) or "", _decoded(path) or "")


def _fits(pattern: str, path: str) -> bool:
    wanted, steps = pattern.split("/"), path.split("/")
    if wanted[-1] == ANY and len(steps) >= len(wanted):
        wanted, steps = wanted[:-1], steps[: len(wanted) - 1]
    pairs = zip(wanted, steps, strict=False)
    return len(wanted) == len(steps) and all(_PLAIN_STEP.fullmatch(b) if a == ANY else a == b for a, b in pairs)
