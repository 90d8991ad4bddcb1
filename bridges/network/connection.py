"""Serves one connection of a sandboxed program.

A request may come through a tunnel, with a whole URL, or straight to a port that stands for a host. Either way it has
one URL, which is judged, dialled and given its secret, so no part of a request can name another host than the rest.
"""

import asyncio
import re
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import h11
import httpx

from bridges.authority.credentials import Attempts, Credentials
from bridges.host import fetch, hosts, web_rules
from bridges.network import git
from bridges.network.capability import MAX_URL_CHARS, Described
from bridges.network.certificates import Authority
from bridges.network.describing import PASSING, describe
from bridges.network.environment import PLACEHOLDER
from bridges.network.peer import Broken, Peer
from bridges.network.policies import Policy
from bridges.network.spool import Body, Spool, TooLarge
from bridges.network.tally import Tally
from bridges.network.upstream import HOP_BY_HOP, Headers, Upstream, header, passed_on
from bridges.web.reach import Reach
from zoolib.errors import Denied, UsageError, ZooError
from zoolib.fairness import give_way
from zoolib.text import one_line

_DROPPED = HOP_BY_HOP | web_rules.HOST_HEADERS | {"content-length", "expect"}
_RANGES = {b"range", b"if-range", b"request-range"}


@dataclass(frozen=True)
class Shared:
    """What all connections of one sandbox have in common."""

    policy: Policy
    tally: Tally
    repositories: git.Repositories
    authority: Authority
    credentials: Credentials
    spool: Spool
    is_crowded: Callable[[], bool]


@dataclass(frozen=True)
class _Asked:
    url: httpx.URL
    headers: Headers
    body: Body
    described: Described


class Connection:
    def __init__(self, accepted: socket.socket, shared: Shared) -> None:
        self._program, self._shared, self._upstream = Peer(accepted, "the program", h11.SERVER), shared, Upstream()
        self._place = hosts.Place(*accepted.getsockname()[:2])  # What the program takes this end for.
        self._is_tunnel, self._is_head = False, False
        self._push: git.Push | None = None

    async def serve(self) -> None:
        try:
            with suppress(Broken):
                await self._greet()
                while await self._serve_one():
                    pass
        finally:
            self._upstream.close()
            self._program.close()

    async def _greet(self) -> None:
        if await self._program.greet():
            await self._program.start_tls(self._shared.authority.context(self._place.host))

    async def _serve_one(self) -> bool:
        """Answer one request, and say whether another may follow."""
        self._push, self._is_head = None, False
        try:
            if not isinstance(head := await self._program.next_event(), h11.Request):
                return False
            self._is_head = head.method == b"HEAD"
            self._shared.tally.count_request()
            if head.method == b"CONNECT":
                await self._open_tunnel(head)
                return True
            await self._forward(head)
        except ZooError as error:
            await self._refuse(error)
            return False
        return self._program.start_next()

    async def _open_tunnel(self, head: h11.Request) -> None:
        if self._is_tunnel or self._program.is_tls:
            raise UsageError("a tunnel may not hold another")
        self._place = hosts.place_of(hosts.parse_url(f"https://{head.target.decode()}"))
        self._shared.policy.reach().require_host(self._place)
        if not isinstance(await self._program.next_event(), h11.EndOfMessage):
            raise UsageError("CONNECT has no body")
        await self._program.send(h11.Response(status_code=200, headers=[], reason=b"Connection established"))
        self._is_tunnel = True
        await self._greet()

    async def _forward(self, head: h11.Request) -> None:
        began, shared = time.thread_time(), self._shared
        url, method = self._url_of(head), head.method.decode()
        if not re.fullmatch(web_rules.METHOD, method):
            raise UsageError(f"{method[:30]!r} is no method like GET or POST")
        if any(name == b"upgrade" and b"websocket" in value.lower() for name, value in head.headers):
            raise Denied("the proxy carries no WebSocket, since it could not tell reads from writes in one")
        shared.policy.reach().require_host(hosts.place_of(url))
        headers = _passed_on(head)
        await give_way(began)
        if self._program.http.they_are_waiting_for_100_continue:
            await self._program.send(h11.InformationalResponse(status_code=100, headers=[], reason=b"Continue"))
        async with shared.spool.keep(self._program.body()) as body:
            joined = dict(httpx.Headers(headers, encoding="latin-1"))
            service = shared.repositories.service_of(str(url), joined.get("content-type", ""))
            look = partial(describe, method, url, joined, body, service)
            described, self._push = await asyncio.to_thread(look) if body.is_on_disk else look()
            if shared.policy.why_hold(hosts.place_of(url).entry):
                headers = _only_shown(headers)
            await shared.policy.carry(described, partial(self._send, _Asked(url, headers, body, described)))

    def _url_of(self, head: h11.Request) -> httpx.URL:
        target = head.target.decode()
        if target.startswith("/"):
            host = dict(head.headers).get(b"host", str(self._place).encode()).decode("latin-1")
            if not re.fullmatch(r"[\w.:\[\]-]+", host, re.ASCII):
                raise UsageError(f"{one_line(host, 100)!r} is no host")
            has_port = re.search(r":\d+$", host) or self._place.port in hosts.USUAL_PORTS.values()
            port = "" if has_port else f":{self._place.port}"
            target = f"{'https' if self._program.is_tls else 'http'}://{host}{port}{target}"
        try:
            url = hosts.parse_url(target, MAX_URL_CHARS)
            return hosts.parse_url(str(url), MAX_URL_CHARS)  # Quoting may have made it longer.
        except ZooError as error:
            raise UsageError(str(error)) from None

    async def _send(self, asked: _Asked, reach: Reach, commit: Callable[[], Awaitable[None]]) -> None:
        url, credentials, request = str(asked.url), self._shared.credentials, asked.described.request
        attempts = Attempts(credentials, url, self._shared.policy.soul, own_only=not reach.names(request.place))
        secrets = credentials.secrets_for(url)
        await self._upstream.connect(reach, asked.url, request)
        await commit()
        while True:
            secrets |= credentials.secrets_for(url)
            response = await self._upstream.ask(_head_of(asked, attempts, bool(secrets)), asked.body)
            if response and not attempts.again(response.status_code, header(response, b"www-authenticate")):
                break
            await self._upstream.connect(reach, asked.url, request)
        self._shared.repositories.note(url, response.status_code, header(response, b"content-type"))
        head, blocks = passed_on(response, self._upstream.body(), secrets)
        if self._shared.is_crowded():  # Others wait for this connection's place.
            headers = [*head.headers.raw_items(), (b"Connection", b"close")]
            head = h11.Response(status_code=head.status_code, headers=headers, reason=head.reason)
        await self._program.send(head)
        async for block in blocks:
            if block:
                await self._program.send(h11.Data(block))
        await self._program.send(h11.EndOfMessage())

    async def _refuse(self, error: ZooError) -> None:
        """Tell the program why, wherever it is likeliest to show that. A response that has begun is only cut."""
        is_programs = isinstance(error, Broken) and error.peer is self._program
        if not is_programs:
            self._shared.tally.note(error)
        is_gone = is_programs and self._program.http.their_state is not h11.ERROR  # Or it has only been idle.
        if is_gone or self._program.http.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            return
        why = f"Zoo proxy: {error}"
        status, content_type, body = 400 if is_programs else _status_of(error), "text/plain", f"{why}\n".encode()
        if self._push and isinstance(error, Denied):
            status, content_type, body = 200, f"application/x-{git.PUSH}-result", self._push.refusal(why)
        headers = [("Content-Type", content_type), ("Content-Length", str(len(body))), ("Connection", "close")]
        head = h11.Response(status_code=status, headers=headers, reason=one_line(why, 600).encode("ascii", "replace"))
        await self._program.send(head, h11.Data(b"" if self._is_head else body), h11.EndOfMessage())


def _status_of(error: ZooError) -> int:
    statuses = {Denied: 403, UsageError: 400, TooLarge: 413}
    return next((status for kind, status in statuses.items() if isinstance(error, kind)), 502)


def _passed_on(head: h11.Request) -> Headers:
    return [
        (name, value)
        for name, value in head.headers.raw_items()
        if web_rules.header_name(name.decode()) not in _DROPPED and PLACEHOLDER.encode() not in value
    ]


def _only_shown(headers: Headers) -> Headers:
    """Put Prime's own headers in place of those that an approval neither shows nor compares."""
    own = [(name.encode(), fetch.HEADERS[name].encode()) for name in ("User-Agent", "Accept")]
    return own + [(name, value) for name, value in headers if name.decode().lower() not in PASSING]


def _head_of(asked: _Asked, attempts: Attempts, could_echo: bool) -> h11.Request:
    """Give the request that the server gets. If it could echo a secret, it must do so whole and legibly."""
    method, own = asked.described.method, attempts.headers
    if asked.body.size or method not in web_rules.READS:
        own["Content-Length"] = str(asked.body.size)
    if could_echo:
        takes_gzip = any(name.lower() == b"accept-encoding" and b"gzip" in value for name, value in asked.headers)
        own["Accept-Encoding"] = "gzip" if takes_gzip else "identity"
    replaced = {name.lower().encode() for name in own} | (_RANGES if could_echo else set())
    kept = [(name, value) for name, value in asked.headers if name.lower().replace(b"_", b"-") not in replaced]
    headers = [(b"Host", asked.url.netloc), *kept, *((name.encode(), value.encode()) for name, value in own.items())]
    return h11.Request(method=method, target=attempts.url(asked.url).raw_path, headers=headers)
