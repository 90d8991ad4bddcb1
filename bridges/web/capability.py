"""The `web` capability fetches pages. The host list and the address rules hold for every step of a redirect."""

import asyncio
import shlex
from base64 import b64encode
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, TypedDict

from pydantic import AfterValidator, Field

from bridges.authority.credentials import Credentials
from bridges.declare import Arguments, Call, Capability, remote, tool
from bridges.host import fetch, hosts
from bridges.host import html as page
from identities.secrets import Mask
from zoolib.errors import Denied, ZooError

if TYPE_CHECKING:
    import httpx  # Slow to import, and every start loads this module.

MAX_REDIRECTS = 5
MAX_REQUESTS = 300  # In one run.
FETCH_SECONDS = 30
PAGE_CHARS = 20_000
_REDIRECTS = (301, 302, 303, 307, 308)


class Locate(Arguments):
    url: str = Field(max_length=hosts.MAX_URL_CHARS, description="An http or https URL")


class Get(Locate):
    offset: int = Field(0, ge=0, description="The character to start at")


class WebPage(TypedDict):
    url: str
    title: str
    text: str


class Download(TypedDict):
    url: str
    content_type: str
    base64: str
    cut: bool


class Web(Capability):
    key = "web"
    scope = list[Annotated[str, AfterValidator(lambda written: str(hosts.parse_entry(written)))]]
    default: ClassVar[Any] = []
    example = '["example.org"]'

    def __init__(self, credentials: Credentials, mask: Mask) -> None:
        self._credentials, self._mask = credentials, mask

    @classmethod
    def narrows(cls, scope: list[str], within: list[str]) -> bool:
        return all(hosts.covers(within, hosts.parse_entry(entry)) for entry in scope)

    def permit(self, call: Call, method: str, args: Arguments) -> None:
        if isinstance(args, Locate):
            if self._mask(args.url) != args.url:
                raise Denied("a URL may not hold a key or a secret")
            _require_listed(call, hosts.parse_url(args.url))

    @tool
    async def web_get(self, call: Call, args: Get) -> str:
        """Read a web page as text. Only the hosts that you were granted can be reached."""
        found, end = await self._page(call, args.url), args.offset + PAGE_CHARS
        left = len(found.text) - end
        more = f"\n[{left} more characters; read on with offset={end}]" if left > 0 else ""
        title = f"Title: {found.title}\n" if found.title else ""
        return f"URL: {found.url}\n{title}\n{found.text[args.offset : end]}{more}"

    @remote
    async def web_fetch(self, call: Call, args: Locate) -> WebPage:
        """A whole page, with `url`, `title` and `text`. A feed stays XML."""
        found = await self._page(call, args.url)
        return {"url": found.url, "title": found.title, "text": found.text}

    @remote
    async def web_download(self, call: Call, args: Locate) -> Download:
        """A body as it was sent, for a parser that takes bytes: `url`, `content_type`, `base64` and `cut`."""
        url, answer = await self._answer(call, args.url)
        content_type, body = answer.content_type, answer.body
        text = await asyncio.to_thread(page.text_of, content_type, body)
        if (masked := self._mask(text)) != text:
            content_type, body = f"{content_type.split(';')[0]}; charset=utf-8", masked.encode()
        return {"url": url, "content_type": content_type, "base64": b64encode(body).decode(), "cut": answer.is_cut}

    @remote
    async def web_hosts(self, call: Call, args: Arguments) -> list[str]:
        """The hosts that you hold."""
        return list(call.holdings(self.key) or call.scope)

    async def _page(self, call: Call, written: str) -> page.Page:
        url, answer = await self._answer(call, written)
        found = await asyncio.to_thread(page.read, url, answer.content_type, answer.body)
        cut = f"\n[cut at the size limit of {fetch.MAX_BODY_BYTES:,} bytes]" if answer.is_cut else ""
        return replace(found, text=self._mask(found.text) + cut)  # Now, or a page's edge could split a secret.

    async def _answer(self, call: Call, written: str) -> tuple[str, fetch.Answer]:
        import httpx

        try:
            async with asyncio.timeout(FETCH_SECONDS):
                url, answer = await self._follow(call, hosts.parse_url(written))
        except TimeoutError:
            raise ZooError(f"{written} timed out after {FETCH_SECONDS} s") from None
        if not 200 <= answer.status < 300:
            raise ZooError(f"{url} answered HTTP {answer.status} {httpx.codes.get_reason_phrase(answer.status)}")
        return str(url), answer

    async def _follow(self, call: Call, url: "httpx.URL") -> tuple["httpx.URL", fetch.Answer]:
        import httpx

        for _ in range(MAX_REDIRECTS + 1):
            answer = await self._get(call, url)
            if answer.status not in _REDIRECTS or "location" not in answer.headers:
                return url, answer
            try:
                url = hosts.parse_url(str(url.join(answer.headers["location"])))
            except (httpx.InvalidURL, ValueError, ZooError):
                raise Denied(f"{url} redirects to something that is no plain http or https URL") from None
            _require_listed(call, url, "a redirect leads elsewhere: ")
        raise ZooError(f"gave up at {url} after {MAX_REDIRECTS} redirects")

    async def _get(self, call: Call, url: "httpx.URL") -> fetch.Answer:
        """Make one request with this host's credential, and again with the next of its pool if that is refused."""
        addresses = await _addresses(call, url)
        while call.run.count("web requests") <= MAX_REQUESTS:
            lease = self._credentials.lease(str(url), call.run.soul)
            answer = await fetch.get(url, addresses, lease.headers)
            if not self._credentials.rotate(lease, answer.status):
                return answer
        raise Denied(f"one run may make {MAX_REQUESTS} web requests")


def _require_listed(call: Call, url: "httpx.URL", how: str = "") -> None:
    if not hosts.covers(call.scope, place := hosts.place_of(url)):
        raise _refusal(call, f"{how}{call.run.soul} may not reach {place.entry}", place)


async def _addresses(call: Call, url: "httpx.URL") -> list[str]:
    place = hosts.place_of(url)
    found = await fetch.resolve(place.host)
    if allowed := [address for address in found if hosts.may_dial(call.scope, address, place.port)]:
        return allowed
    why = f"{place.host} is at {found[0]}, which is no public address, and the grant does not name it"
    raise _refusal(call, why, hosts.Place(found[0], place.port))


def _refusal(call: Call, why: str, place: hosts.Place) -> Denied:
    return Denied(
        f"{why}. The operator can allow it with: zoo grant {call.run.soul} web {shlex.quote(place.entry)} --add"
    )
