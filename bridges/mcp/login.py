"""Keeps and refreshes the tokens for one HTTP server. They are stored with the URLs that they may go to."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Awaitable, Callable
from urllib.parse import quote

import httpx
from pydantic import BaseModel, Field, ValidationError

from identities.secrets import Mask
from zoolib.clock import Clock
from zoolib.errors import ZooError

EARLY_SECONDS = 30
MAX_ANSWER_BYTES = 64 << 10


class Login(BaseModel):
    url: str
    access: str = Field(repr=False, pattern=r"^[!-~]+$")
    id: str = Field(default_factory=lambda: secrets.token_hex(8))  # The same across refreshes.
    expires: float | None = None
    refresh: str = Field("", repr=False)
    token_url: str = ""
    resource: str = ""
    client_id: str = ""
    client_secret: str = Field("", repr=False)
    is_basic: bool = False  # Whether the client's secret goes in a header.

    @classmethod
    def from_secret(cls, stored: str, url: str) -> "Login | None":
        """Parse a stored login. Returns None if it is damaged, or was made for another URL."""
        try:
            login = cls.model_validate_json(stored)
        except ValidationError:
            return None
        return login if login.url == url else None


class _Renewal(BaseModel):
    access_token: str = Field(pattern=r"^[!-~]+$")
    refresh_token: str | None = None
    expires_in: float | None = Field(None, allow_inf_nan=False)


def secret_name(server: str) -> str:
    return f"mcp.{server}"


class Bearer(httpx.Auth):
    """Adds the access token to each request, and refreshes it.

    The SDK's own provider would forget the expiry and the token endpoint at a restart.
    """

    def __init__(
        self,
        name: str,
        login: Login,
        clock: Clock,
        client: Callable[[], httpx.AsyncClient],
        keep: Callable[[Login], Awaitable[None]],
    ) -> None:
        self._name, self._login, self._clock, self._client, self._keep = name, login, clock, client, keep
        self._renewal: asyncio.Future[None] | None = None
        self.mask = _mask_of(login)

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
        if self._login is stale and (self._renewal is None or self._renewal.done()):
            self._renewal = asyncio.ensure_future(self._refresh(stale))
        if self._renewal:
            await asyncio.shield(self._renewal)

    async def _refresh(self, old: Login) -> None:
        try:
            new = _Renewal.model_validate_json((await self._post(old))[:MAX_ANSWER_BYTES])
        except ValidationError:
            raise ZooError(f"it gave no new token; run `zoo mcp login {self._name}`") from None
        expires = new.expires_in and self._clock.now() + new.expires_in
        fresh = {"access": new.access_token, "refresh": new.refresh_token or old.refresh, "expires": expires}
        self._login = old.model_copy(update=fresh)
        self.mask = _mask_of(old, self._login)
        await self._keep(self._login)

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


def _mask_of(*logins: Login) -> Mask:
    """Make a mask for these logins alone, so that Prime's does not grow with every refresh."""
    mask = Mask()
    mask.learn(secret for login in logins for secret in (login.access, login.refresh, login.client_secret))
    return mask
