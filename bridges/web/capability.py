"""The `web` capability reads pages and sends requests, to the hosts of its grant."""

import asyncio
from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TypedDict

from pydantic import Field

from bridges.authority.credentials import Credentials
from bridges.declare import Arguments, Call, Exit, Verdict, remote, tool
from bridges.flow.service import Flow
from bridges.host import fetch, hosts, web_rules
from bridges.host.sandboxes import Sandboxes
from bridges.web.client import Incoming, Outgoing, WebClient
from bridges.web.downloads import Downloads
from bridges.web.http_request import HttpRequest, HttpResult, head_of, shortened, text_in
from bridges.web.pages import Page, PageReader, document_suffix
from bridges.web.reach import HostCapability
from bridges.web.trail import Trail, exit_of
from identities.secrets import Mask
from zoolib.document_kinds import sniffed_suffix
from zoolib.errors import Denied, ZooError

FETCH_SECONDS = 30
REQUEST_SECONDS = 120
PAGE_CHARS = 20_000
MAX_PAGE_CHARS = 100_000
MAX_DOCUMENT_BYTES = 32 << 20
DOCUMENTS_AT_ONCE = 4
PAGES_KEPT = 8
SHORT_CHARS = 500  # Longer menus are shown only to a model that reads on, unless the page has little else.
_NO_TEXT = "[This page has no text. If JavaScript fills it in, only a browser can read it.]"


class Locate(Arguments):
    url: str = Field(max_length=hosts.MAX_URL_CHARS, description="An http or https URL")

    @property
    def outgoing(self) -> Outgoing:
        return Outgoing(hosts.parse_url(self.url))


class Get(Locate):
    offset: int = Field(0, ge=0, description="The character to start at")
    chars: int = Field(PAGE_CHARS, ge=1, le=MAX_PAGE_CHARS, repr=False, description="How many to read")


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
    asks_like = {"web_download": "web_get", "http_request": "web_get"}

    def __init__(
        self, credentials: Credentials, mask: Mask, sandboxes: Sandboxes, downloads: Downloads, flow: Flow
    ) -> None:
        self._downloads, self._flow = downloads, flow
        self._client, self._mask, self._reader = WebClient(credentials), mask, PageReader(sandboxes)
        self._documents = asyncio.Semaphore(DOCUMENTS_AT_ONCE)
        self._unfinished: dict[tuple[int, str, str], Page] = {}  # So that a run reads on in the text that it began.

    def permit(self, call: Call, method: str, args: Arguments) -> None:
        if isinstance(args, Locate | HttpRequest) and self._mask(args.url) != args.url:
            raise Denied("a URL may not hold a key or a secret")
        if isinstance(args, HttpRequest):
            self.reach(call).require(args.outgoing.request)
            if args.save_to:
                self._downloads.why_ask(call, args.save_to)
        elif isinstance(args, Locate):
            self.reach(call).require(request := args.outgoing.request)
            if web_rules.decide(call.scope, request) != "allow":
                raise Denied("this URL names another method in its field _method; use http_request for a write")

    def must_ask(self, call: Call, method: str, args: Arguments) -> str:
        if not isinstance(args, HttpRequest):
            return ""
        return self.why_ask(call, args.outgoing.request) or (
            args.save_to and self._downloads.why_ask(call, args.save_to)
        )

    def way_out(self, call: Call, method: str, args: Arguments) -> Exit | None:
        return exit_of(args.outgoing, args.url) if isinstance(args, Locate | HttpRequest) else None

    def verdict(self, method: str, result: HttpResult) -> Verdict:
        if method == "http_request" and result["status"] >= 400:
            return Verdict("failed", f"The server answered HTTP {result['status']}.")
        return Verdict("done")

    @tool
    async def http_request(self, call: Call, args: HttpRequest) -> HttpResult:
        """Send an HTTP request, as to an API, or download a file. Tokens are added for you. A write may wait."""
        trail = self._trail(call, args)
        async with self._client.open(call.run, self.reach(call), args.outgoing, REQUEST_SECONDS, trail) as incoming:
            result = head_of(incoming)
            try:
                if args.save_to and incoming.response.is_success:
                    result["saved"] = await self._downloads.save(call, args.save_to, incoming)
                else:
                    await trail.note(text := self._mask(await text_in(incoming)), incoming.url)
                    result["body"] = shortened(text)
                await trail.note(result["headers"].get("link", ""), incoming.url)  # It names the next page.
            except ZooError as error:
                if args.outgoing.request.is_read:
                    raise
                result["note"] = f"The request was sent, so do not repeat it. The body of its answer is lost: {error}"
            if args.save_to and "saved" not in result:
                result["note"] = f"Nothing was saved. {result.get('note', '')}".strip()
            return result

    @tool
    async def web_get(self, call: Call, args: Get) -> str:
        """Read a web page as Markdown, or a document as text. Only the hosts that you were granted can be reached."""
        key, end = (call.run.id, call.run.holder, args.url), args.offset + args.chars
        begun = self._unfinished.pop(key, None)
        found = begun if begun and args.offset else await self._page(call, args)
        text, rest = found.whole, "more characters"
        if args.offset < len(found.text) <= end and min(len(found.text), len(found.menus)) > SHORT_CHARS:
            end, rest = len(found.text), "characters of menus, side bars and footer"
        if (left := len(text) - end) > 0:
            self._unfinished = dict([*self._unfinished.items(), (key, found)][-PAGES_KEPT:])
        if args.offset > len(text):
            raise ZooError(f"{found.url} has only {len(text):,} characters, so the offset lies past its end")
        more = f"\n[{left} {rest}; read on with offset={end}]" if left > 0 else ""
        title = f"Title: {found.title}\n" if found.title else ""
        return f"URL: {found.url}\n{title}\n{text[args.offset : end] if text.strip() else _NO_TEXT}{more}"

    @remote
    async def web_fetch(self, call: Call, args: Locate) -> WebPage:
        """A whole page, with `url`, `title` and `text`. A feed stays XML."""
        found = await self._page(call, args)
        return {"url": found.url, "title": found.title, "text": found.whole}

    @remote
    async def web_download(self, call: Call, args: Locate) -> Download:
        """A body as it was sent, for a parser that takes bytes: `url`, `content_type`, `base64` and `cut`."""
        async with self._open(call, args, trail := self._trail(call, args)) as incoming:
            url, answer = incoming.url, await incoming.read()
        content_type, body = answer.content_type, answer.body
        text = await asyncio.to_thread(fetch.text_of, content_type, body)
        if (masked := self._mask(text)) != text:
            content_type, body = f"{content_type.split(';')[0]}; charset=utf-8", masked.encode()
        await trail.note(masked, url)
        return {"url": url, "content_type": content_type, "base64": b64encode(body).decode(), "cut": answer.is_cut}

    @remote
    async def web_hosts(self, call: Call, args: Arguments) -> list[str]:
        """The hosts that you hold."""
        return list(call.holdings(self.key) or call.scope)

    def _trail(self, call: Call, args: Locate | HttpRequest) -> Trail:
        return Trail(self._flow, call, args.outgoing, args.url)

    async def _page(self, call: Call, args: Locate) -> Page:
        trail = self._trail(call, args)
        async with AsyncExitStack() as room:
            async with self._open(call, args, trail) as incoming:
                most = fetch.MAX_BODY_BYTES
                if suffix := document_suffix(incoming.url, incoming.response.headers.get("content-type", "")):
                    await room.enter_async_context(self._documents)
                    most = MAX_DOCUMENT_BYTES
                answer = await incoming.read(most)
            if answer.is_cut and (suffix or sniffed_suffix(answer.body)):
                raise ZooError(f"{incoming.url} has over {most:,} bytes; download it with http_request and save_to")
            found = await self._reader.read(incoming.url, answer.content_type, answer.body, call.linger)
        cut = f"\n[cut at the size limit of {most:,} bytes]" if answer.is_cut else ""
        # Masked now, or an edge could split a secret.
        masked = await asyncio.to_thread(lambda: [incoming.masked(part) for part in (found.text, found.menus)])
        text, menus = map(self._mask, masked)
        await trail.note("\n\n".join(filter(None, [text, menus])), found.url)
        return Page(found.url, incoming.masked(found.title), text + cut, menus)

    @asynccontextmanager
    async def _open(self, call: Call, args: Locate, trail: Trail) -> AsyncIterator[Incoming]:
        import httpx  # Slow to import, and every start loads this module.

        async with self._client.open(call.run, self.reach(call), args.outgoing, FETCH_SECONDS, trail) as incoming:
            if incoming.unfollowed:
                raise incoming.unfollowed
            if not 200 <= (status := incoming.response.status_code) < 300:
                raise ZooError(f"{incoming.url} answered HTTP {status} {httpx.codes.get_reason_phrase(status)}")
            yield incoming
