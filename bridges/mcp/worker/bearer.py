"""Adds a server's access token to each request, and refreshes it."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from urllib.parse import quote

import httpx
from pydantic import BaseModel, Field, ValidationError

from bridges.mcp.login import Login, Tokens
from zoolib.clock import Clock
from zoolib.errors import ZooError

EARLY_SECONDS = 30
MAX_ANSWER_BYTES = 64 << 10


class _Renewal(BaseModel):
    access_token: str = Field(pattern=r"^[!-~]+$")
    refresh_token: str | None = None
    expires_in: float | None = Field(None, allow_inf_nan=False)


class Bearer(httpx.Auth):
    """Signs requests in. The SDK's own provider would forget the expiry and the token endpoint at a restart."""

    def __init__(
        self,
        name: str,
        login: Login,
        clock: Clock,
        client: Callable[[], httpx.AsyncClient],
        keep: Callable[[Tokens], Awaitable[None]],
    ) -> None:
        self._name, self._login, self._clock, self._client, self._keep = name, login, clock, client, keep
        self._renewal: asyncio.Future[None] | None = None
        self._is_closed = False

    async def close(self) -> None:
        """Start no more refreshes, and wait until one that has begun is stored."""
        self._is_closed = True
        if self._renewal:
            await asyncio.wait([self._renewal])

    async def async_auth_flow(self, request: httpx.Request) -> AsyncGenerator[httpx.Request, httpx.Response]:
        login = self._login
        if login.refresh and login.expires and login.expires < self._clock.now() + EARLY_SECONDS:
            await self._renew(login)
        login = self._login
        request.headers["Authorization"] = f"Bearer {login.access}"
        response = yield request
        if response.status_code == 401 and login.refresh:
            await self._renew(login)
            request.headers["Authorization"] = f"Bearer {self._login.access}"
            yield request

    async def _renew(self, stale: Login) -> None:
        """Refresh the tokens.

        A refresh token may work only once, so requests share one renewal, and none can cancel it.
        """
        if self._login is stale and not self._is_closed and (self._renewal is None or self._renewal.done()):
            self._renewal = asyncio.ensure_future(self._refresh(stale))
        if self._renewal:
            await asyncio.shield(self._renewal)

    async def _refresh(self, old: Login) -> None:
        try:
            new = _Renewal.model_validate_json((await self._post(old))[:MAX_ANSWER_BYTES])
        except ValidationError:
            raise ZooError(f"it gave no new token; run `zoo mcp login {self._name}`") from None
        expires = self._clock.now() + new.expires_in if new.expires_in else None
        tokens = Tokens(access=new.access_token, refresh=new.refresh_token or old.refresh, expires=expires)
        self._login = old.renewed(tokens)
        await self._keep(tokens)

    async def _post(self, login: Login) -> bytes:
        form = {"grant_type": "refresh_token", "refresh_token": login.refresh, "client_id": login.client_id}
        form |= {"resource": login.resource, "client_secret": "" if login.is_basic else login.client_secret}
        basic = httpx.BasicAuth(quote(login.client_id, safe=""), quote(login.client_secret, safe=""))
        async with self._client() as client:
            client.auth = basic if login.is_basic else None  # type: ignore[assignment]
            response = await client.post(login.token_url, data={k: v for k, v in form.items() if v}, timeout=30)
        if response.status_code in (400, 401, 403):
            raise ZooError(f"the login has ended; run `zoo mcp login {self._name}`")
        return response.raise_for_status().content
