"""The `web` capability reads pages and sends requests, to the hosts of its grant."""

import asyncio
from base64 import b64encode
from dataclasses import replace
from typing import TypedDict

from pydantic import Field

from bridges.authority.credentials import Credentials
from bridges.declare import Arguments, Call, Verdict, remote, tool
from bridges.host import fetch, hosts, web_rules
from bridges.host import html as page
from bridges.web.client import Outgoing, WebClient
from bridges.web.http_request import HttpRequest, HttpResult, head_of, shortened, text_in
from bridges.web.reach import HostCapability
from identities.secrets import Mask
from zoolib.errors import Denied, ZooError

FETCH_SECONDS = 30
REQUEST_SECONDS = 120
PAGE_CHARS = 20_000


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


class Web(HostCapability):
    key = "web"

    def __init__(self, credentials: Credentials, mask: Mask) -> None:
        self._client, self._mask = WebClient(credentials), mask

    def permit(self, call: Call, method: str, args: Arguments) -> None:
        if isinstance(args, Locate | HttpRequest) and self._mask(args.url) != args.url:
            raise Denied("a URL may not hold a key or a secret")
        if isinstance(args, HttpRequest):
            self.reach(call).require(args.outgoing.request)
        elif isinstance(args, Locate):
            self.reach(call).require(request := Outgoing(hosts.parse_url(args.url)).request)
            if web_rules.decide(call.scope, request) != "allow":
                raise Denied("this URL names another method in its field _method; use http_request for a write")

    def must_ask(self, call: Call, method: str, args: Arguments) -> str:
        return self.why_ask(call, args.outgoing.request) if isinstance(args, HttpRequest) else ""

    def verdict(self, method: str, result: HttpResult) -> Verdict:
        if method == "http_request" and result["status"] >= 400:
            return Verdict("failed", f"The server answered HTTP {result['status']}.")
        return Verdict("done")

    @tool
    async def http_request(self, call: Call, args: HttpRequest) -> HttpResult:
        """Send an HTTP request, as to an API. Stored tokens are added for you. A write may wait for approval."""
        async with self._client.open(call.run, self.reach(call), args.outgoing, REQUEST_SECONDS) as incoming:
            result = head_of(incoming)
            result["body"] = shortened(self._mask(await text_in(incoming)))
            return result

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
        import httpx  # Slow to import, and every start loads this module.

        outgoing = Outgoing(hosts.parse_url(written))
        async with self._client.open(call.run, self.reach(call), outgoing, FETCH_SECONDS) as incoming:
            if incoming.unfollowed:
                raise incoming.unfollowed
            if not 200 <= (status := incoming.response.status_code) < 300:
                raise ZooError(f"{incoming.url} answered HTTP {status} {httpx.codes.get_reason_phrase(status)}")
            return incoming.url, await incoming.read()
