"""Signs in by the SDK's OAuth: discovery, registration, and a code with PKCE that comes back on loopback."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from urllib.parse import parse_qs, urlsplit

import httpx
from mcp.client.auth import OAuthClientProvider
from mcp.shared.auth import OAuthClientInformationFull, OAuthClientMetadata, OAuthToken

from bridges.mcp.calls import SignIn
from bridges.mcp.login import Login, check_step
from bridges.mcp.worker.session import Session, explain
from bridges.mcp.worker.transports import http_client
from zoolib.errors import ZooError
from zoolib.text import one_line

SIGN_IN_SECONDS = 300
_PAGE = b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\nYou can close this page.\n"


class _Storage:
    """Gives the SDK a known client, and stores nothing. The tokens are read from the SDK's context afterwards."""

    def __init__(self, client: OAuthClientInformationFull | None) -> None:
        self._client = client

    async def get_tokens(self) -> None: ...

    async def set_tokens(self, tokens: OAuthToken) -> None: ...

    async def get_client_info(self) -> OAuthClientInformationFull | None:
        return self._client

    async def set_client_info(self, client_info: OAuthClientInformationFull) -> None: ...


class _Redirect:
    """Receives the browser's redirect. A visit that lacks this attempt's `state` changes nothing."""

    def __init__(self, server_url: str, show: Callable[[str], Awaitable[None]]) -> None:
        self._server_url, self._show, self._state = server_url, show, ""
        self._query: asyncio.Future[dict[str, list[str]]] = asyncio.get_running_loop().create_future()
        self.is_wanted = False  # Whether the server has asked for a login.

    async def note(self, response: httpx.Response) -> None:
        self.is_wanted |= response.status_code in (401, 403)

    async def check(self, request: httpx.Request) -> None:
        check_step(str(request.url), self._server_url)

    async def begin(self, url: str) -> None:
        check_step(url, self._server_url)
        self._state = parse_qs(urlsplit(url).query)["state"][-1]
        await self._show(url)

    async def handle(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(ValueError, IndexError, OSError, EOFError, asyncio.LimitOverrunError, asyncio.CancelledError):
            head = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1")
            query = parse_qs(urlsplit(head.split()[1]).query)
            if query.get("state") == [self._state] and not self._query.done():
                self._query.set_result(query)
                writer.write(_PAGE)
        writer.close()

    async def code(self) -> tuple[str, str | None]:
        query = await self._query
        if "code" not in query:
            raise ZooError(f"access was refused ({query.get('error', ['no code came back'])[0]})")
        return query["code"][0], self._state


async def sign_in(asked: SignIn, show: Callable[[str], Awaitable[None]]) -> Login | None:
    """Sign in, or return None if the server asks for no login. `show` gets the address that the operator must open."""
    name, url = asked.name, asked.url
    redirect = _Redirect(url, show)
    try:
        listener = socket.create_server(("127.0.0.1", asked.port))
    except OSError as error:
        raise ZooError(f"cannot sign in to {name}: {error.strerror}; give another --port") from None
    try:
        provider = _provider(url, redirect, f"http://127.0.0.1:{listener.getsockname()[1]}/callback", asked.client_id)
        async with await asyncio.start_server(redirect.handle, sock=listener), asyncio.timeout(SIGN_IN_SECONDS):
            await _connect(name, url, provider, redirect)
        return _login(url, provider)
    except TimeoutError:
        raise ZooError(f"nobody signed in to {name} within {SIGN_IN_SECONDS} s; run the command again") from None
    except Exception as error:  # noqa: BLE001 - The SDK's boundary.
        what = f"cannot sign in to {name}" if redirect.is_wanted else f"the MCP server {name} failed"
        raise ZooError(f"{what}: {one_line(explain(error, name), 400)}") from None


def _provider(url: str, redirect: _Redirect, callback: str, client_id: str) -> OAuthClientProvider:
    about = {"client_name": "Zoo of Souls", "redirect_uris": [callback], "token_endpoint_auth_method": "none"}
    known = OAuthClientInformationFull.model_validate(about | {"client_id": client_id}) if client_id else None
    metadata = OAuthClientMetadata.model_validate(about)
    return OAuthClientProvider(url, metadata, _Storage(known), redirect.begin, redirect.code)


async def _connect(name: str, url: str, provider: OAuthClientProvider, redirect: _Redirect) -> None:
    def new_client() -> httpx.AsyncClient:
        client = http_client(provider)
        client.event_hooks["request"].append(redirect.check)
        client.event_hooks["response"].append(redirect.note)
        return client

    async with aclosing(Session.at(name, url, new_client)) as session:
        await session.tools()  # Some servers ask for a login only now.


def _login(url: str, provider: OAuthClientProvider) -> Login | None:
    context = provider.context
    tokens, client = context.current_tokens, context.client_info
    if tokens is None or client is None:
        return None
    endpoint = context.oauth_metadata and context.oauth_metadata.token_endpoint
    return Login(
        url=url,
        access=tokens.access_token,
        refresh=tokens.refresh_token or "",
        expires=context.token_expiry_time,
        token_url=str(endpoint or f"{context.get_authorization_base_url(url)}/token"),
        resource=context.get_resource_url() if context.should_include_resource_param(context.protocol_version) else "",
        client_id=client.client_id or "",
        client_secret=client.client_secret or "",
        is_basic=client.token_endpoint_auth_method == "client_secret_basic",
    )
