"""Sends a soul's requests. The rules and the address check hold for every step of a redirect."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Protocol

from bridges.authority.credentials import Attempts, Credentials
from bridges.authority.echoes import Echoes
from bridges.host import fetch, hosts, web_rules
from bridges.host.web_rules import Request
from bridges.run import Run
from bridges.web.reach import Reach
from zoolib.errors import Denied, ZooError

if TYPE_CHECKING:
    import httpx  # Slow to import, and every start loads this module.

MAX_REDIRECTS = 5
MAX_REQUESTS = 300  # In one run.
_REDIRECTS = (301, 302, 303, 307, 308)


@dataclass(frozen=True)
class Outgoing:
    url: "httpx.URL"
    method: str = "GET"
    headers: Mapping[str, str] = field(default_factory=dict)  # By names in lower case.
    body: bytes = b""

    @property
    def request(self) -> Request:
        return Request.of(self.method, self.url, self.headers.items(), self.body)

    def without(self, *names: str) -> "Outgoing":
        return replace(self, headers={name: value for name, value in self.headers.items() if name not in names})

    def redirected(self, status: int, location: str) -> "Outgoing":
        """Give the request that a browser would send next."""
        import httpx

        try:
            following = replace(self, url=hosts.parse_url(str(self.url.join(location))))
        except (httpx.InvalidURL, ValueError, ZooError):
            raise Denied(f"{self.url} redirects to something that is no plain http or https URL") from None
        if (following.url.scheme, following.url.netloc) != (self.url.scheme, self.url.netloc):
            following = following.without("authorization", "cookie")
        if (status == 303 and self.method != "HEAD") or (status in (301, 302) and self.method == "POST"):
            following = replace(following.without("content-type"), method="GET", body=b"")
        return following


@dataclass(frozen=True)
class Incoming:
    """A response whose body is still to be read."""

    url: str  # After redirects.
    response: "httpx.Response"
    secrets: frozenset[str]  # Those that a server on the way could send back.
    unfollowed: ZooError | None = None  # Why a redirect was not followed.

    def masked(self, text: str) -> str:
        return Echoes(self.secrets).whole(text.encode()).decode(errors="replace")

    async def raw(self) -> AsyncIterator[bytes]:
        """Yield the body as it comes, neither inflated nor masked."""
        import httpx

        try:
            async for block in self.response.aiter_raw():
                yield block
        except httpx.HTTPError:
            raise ZooError(f"the answer of {self.url} broke off") from None

    async def read(self, most: int | None = None) -> fetch.Answer:
        answer, echoes = await fetch.read(self.response, most), Echoes(self.secrets)
        body = await asyncio.to_thread(echoes.feed if answer.is_cut else echoes.whole, answer.body)
        return replace(answer, body=body)


class Hops(Protocol):
    def go_to(self, outgoing: Outgoing) -> None:
        """Note a redirect before its host is looked up, or raise `Denied`."""


class WebClient:
    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials

    @asynccontextmanager
    async def open(
        self, run: Run, reach: Reach, outgoing: Outgoing, seconds: float, hops: Hops | None = None
    ) -> AsyncIterator[Incoming]:
        """Send a request that has passed the gate, and follow those redirects that would pass it unasked."""
        try:
            async with asyncio.timeout(seconds), self._follow(run, reach, outgoing, hops) as incoming:
                yield incoming
        except TimeoutError:
            doubt = "" if outgoing.request.is_read else ". It may have taken effect, so check before you repeat it"
            raise ZooError(f"{outgoing.url} timed out after {seconds} s{doubt}") from None

    @asynccontextmanager
    async def _follow(self, run: Run, reach: Reach, outgoing: Outgoing, hops: Hops | None) -> AsyncIterator[Incoming]:
        addresses, secrets = await reach.addresses(outgoing.request), frozenset[str]()
        for left in range(MAX_REDIRECTS, -1, -1):
            secrets |= self._credentials.secrets_for(str(outgoing.url))
            async with self._send(run, reach, outgoing, addresses) as response:
                incoming = Incoming(str(outgoing.url), response, secrets)
                if response.status_code in _REDIRECTS and "location" in response.headers:
                    try:
                        outgoing, addresses = await _next_step(reach, outgoing, response, left, hops)
                        continue
                    except ZooError as error:
                        incoming = replace(incoming, unfollowed=type(error)(incoming.masked(str(error))))
                yield replace(incoming, url=incoming.masked(incoming.url))
                return

    @asynccontextmanager
    async def _send(
        self, run: Run, reach: Reach, outgoing: Outgoing, addresses: list[str]
    ) -> AsyncIterator["httpx.Response"]:
        """Make one request with this host's credential, and again with the next if that is refused."""
        attempts = Attempts(
            self._credentials, str(outgoing.url), run.soul, own_only=not reach.names(outgoing.request.place)
        )
        if attempts.has_secret:  # Part by part, an echo of the secret would pass the mask.
            outgoing = outgoing.without("range", "if-range", "request-range")
        while run.count("web requests") <= MAX_REQUESTS:
            url, headers = attempts.url(outgoing.url), {**outgoing.headers, **attempts.headers}
            try:
                async with fetch.send(outgoing.method, url, addresses, headers, outgoing.body) as response:
                    if not attempts.again(response.status_code, response.headers.get("www-authenticate", "")):
                        yield response
                        return
            except ZooError as error:  # It may quote a broken answer.
                echoes = Echoes(self._credentials.secrets_for(str(outgoing.url)))
                error.args = (echoes.whole(str(error).encode()).decode(errors="replace"),)
                raise
        raise Denied(f"one run may make {MAX_REQUESTS} web requests")


async def _next_step(
    reach: Reach, outgoing: Outgoing, response: "httpx.Response", left: int, hops: Hops | None
) -> tuple[Outgoing, list[str]]:
    if not left:
        raise ZooError(f"gave up at {outgoing.url} after {MAX_REDIRECTS} redirects")
    following = outgoing.redirected(response.status_code, response.headers["location"])
    request, how = following.request, "a redirect leads elsewhere: "
    reach.require(request, how)
    if web_rules.decide(reach.scope, request) != "allow":  # An approval covers the URL that it showed.
        raise reach.lacking(request, how)
    if hops:
        hops.go_to(following)
    return following, await reach.addresses(request)
