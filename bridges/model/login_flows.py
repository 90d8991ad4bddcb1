"""Signs in to Nous Portal and ChatGPT by OAuth's device code, and renews their tokens.

Neither lets other programs register, so the Zoo uses the endpoints and client ids that Hermes does.
"""

import asyncio
import json
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from bridges.host.inflating import blocks
from bridges.host.messages import Json
from bridges.model.endpoint import CHATGPT
from zoolib.errors import Unavailable, ZooError
from zoolib.text import one_line

if TYPE_CHECKING:
    import httpx

ANSWER_SECONDS = 60  # To give up on a renewal may lose its tokens.
APPROVAL_SECONDS = 900
MAX_ANSWER_BYTES = 64 << 10
_ENDING_CODES = ("invalid_grant", "invalid_token", "invalid_request", "refresh_token_", "token_expired")
Prompt = Callable[[str, str], None]  # Shows the operator a page to open, and the code to enter there.


class Ended(ZooError):
    """The provider has ended the sign-in, so no later try can renew it."""


@dataclass(frozen=True)
class Tokens:
    access: str = field(repr=False)
    refresh: str = field(repr=False)


@dataclass(frozen=True)
class _Answer:
    status: int
    body: Json = field(repr=False)

    @property
    def code(self) -> str:
        """Return OAuth's error code, which OpenAI nests in an object."""
        error = self.body.get("error") or ""
        return one_line(str(error.get("code") or error.get("type") if isinstance(error, dict) else error), 60)

    @property
    def is_transient(self) -> bool:
        return self.status == 429 or self.status >= 500

    def text(self, name: str) -> str:
        """Return a required field. It goes into headers and onto the screen, so it must be one plain word."""
        value = self.body.get(name)
        if self.status != 200:
            raise Unavailable(f"the sign-in server answered HTTP {self.status} {self.code}".strip())
        if not (isinstance(value, str) and value.isascii() and value.isprintable() and value and " " not in value):
            raise Unavailable(f"the sign-in server sent no {name}")
        return value

    def tokens(self, earlier_refresh: str = "") -> Tokens:
        keeps_refresh = earlier_refresh and not self.body.get("refresh_token")
        return Tokens(self.text("access_token"), earlier_refresh if keeps_refresh else self.text("refresh_token"))

    def interval(self) -> float:
        with suppress(TypeError, ValueError, OverflowError):
            return max(1.0, min(60.0, float(self.body.get("interval", 5))))
        return 5.0


@dataclass(frozen=True)
class Issuer:
    """A sign-in server, and the client that reaches it."""

    origin: str
    client: "httpx.AsyncClient"

    async def post(self, path: str, **request: Any) -> _Answer:
        import httpx
        import socksio

        body, headers = b"", {"Accept": "application/json"} | request.pop("headers", {})
        try:
            async with (
                asyncio.timeout(ANSWER_SECONDS),
                self.client.stream("POST", self.origin + path, headers=headers, **request) as response,
            ):
                async for block in blocks(response):
                    if len(body := body + block) > MAX_ANSWER_BYTES:
                        break
        except (TimeoutError, httpx.HTTPError, socksio.SOCKSError) as error:
            raise Unavailable(f"{self.origin} cannot be reached ({type(error).__name__})") from None
        try:
            found = json.loads(body)
        except (ValueError, RecursionError):
            found = None
        return _Answer(response.status_code, found if isinstance(found, dict) else {})


class Flow(ABC):
    name: str  # As in `zoo model login`.
    title: str
    issuer: str
    client_id: str

    @abstractmethod
    async def sign_in(self, issuer: Issuer, prompt: Prompt) -> Tokens:
        """Ask for a device code, and wait until the operator has approved it."""

    @abstractmethod
    async def _ask_renewal(self, issuer: Issuer, refresh_token: str) -> _Answer: ...

    def headers(self, claims: Json) -> dict[str, str]:
        """Return the headers that a model call needs beside the access token, which has these claims."""
        return {}

    async def renew(self, issuer: Issuer, refresh_token: str) -> Tokens:
        """Spend a refresh token. Only OAuth's own refusal ends a sign-in, and no page of a proxy or a firewall."""
        answer = await self._ask_renewal(issuer, refresh_token)
        is_refused = answer.code.startswith(_ENDING_CODES) or (answer.status == 401 and answer.code)
        if answer.status != 200 and not answer.is_transient and is_refused:
            raise Ended(answer.code)
        return answer.tokens(refresh_token)


class Nous(Flow):
    """Nous Portal's flow, which is RFC 8628 with the refresh token in a header."""

    name, title, issuer, client_id = "nous", "Nous Portal", "https://portal.nousresearch.com", "hermes-cli"

    async def sign_in(self, issuer: Issuer, prompt: Prompt) -> Tokens:
        client = {"client_id": self.client_id}
        device = await issuer.post("/api/oauth/device/code", data=client | {"scope": "inference:invoke"})
        form = {"grant_type": "urn:ietf:params:oauth:grant-type:device_code", "device_code": device.text("device_code")}
        prompt(device.text("verification_uri_complete"), device.text("user_code"))
        answer = await _approval(
            lambda: issuer.post("/api/oauth/token", data=client | form),
            lambda answer: answer.code in ("authorization_pending", "slow_down"),
            device.interval(),
        )
        return answer.tokens()

    async def _ask_renewal(self, issuer: Issuer, refresh_token: str) -> _Answer:
        form = {"grant_type": "refresh_token", "client_id": self.client_id}
        return await issuer.post("/api/oauth/token", data=form, headers={"x-nous-refresh-token": refresh_token})


class ChatGPT(Flow):
    """OpenAI's own device flow, which ends in an authorization code."""

    name, title, issuer, client_id = "chatgpt", "ChatGPT", "https://auth.openai.com", "app_EMoamEEZ73f0CkXaXp7hrann"

    async def sign_in(self, issuer: Issuer, prompt: Prompt) -> Tokens:
        device = await issuer.post("/api/accounts/deviceauth/usercode", json={"client_id": self.client_id})
        codes = {name: device.text(name) for name in ("device_auth_id", "user_code")}
        prompt(f"{issuer.origin}/codex/device", codes["user_code"])
        approved = await _approval(
            lambda: issuer.post("/api/accounts/deviceauth/token", json=codes),
            lambda answer: answer.status in (403, 404),
            device.interval(),
        )
        form = {
            "grant_type": "authorization_code",
            "client_id": self.client_id,
            "code": approved.text("authorization_code"),
            "code_verifier": approved.text("code_verifier"),
            "redirect_uri": f"{issuer.origin}/deviceauth/callback",
        }
        return (await issuer.post("/oauth/token", data=form)).tokens()

    async def _ask_renewal(self, issuer: Issuer, refresh_token: str) -> _Answer:
        form = {"grant_type": "refresh_token", "client_id": self.client_id, "refresh_token": refresh_token}
        return await issuer.post("/oauth/token", data=form)

    def headers(self, claims: Json) -> dict[str, str]:
        headers = {"originator": "codex_cli_rs", "User-Agent": "codex_cli_rs/0.0.0 (Zoo of Souls)"}
        about = claims.get("https://api.openai.com/auth")
        account = about.get("chatgpt_account_id") if isinstance(about, dict) else None
        is_plain = isinstance(account, str) and account.isascii() and account.isprintable()
        return headers | {"ChatGPT-Account-ID": str(account)} if is_plain else headers


FLOWS: dict[str, Flow] = {"nous": Nous(), CHATGPT: ChatGPT()}  # By Hermes' name for the provider.


async def _approval(
    ask: Callable[[], Awaitable[_Answer]], is_pending: Callable[[_Answer], bool], interval: float
) -> _Answer:
    """Poll until the operator has decided. A transient fault does not cost them the code."""
    with suppress(TimeoutError):
        async with asyncio.timeout(APPROVAL_SECONDS):
            while True:
                await asyncio.sleep(interval)
                with suppress(Unavailable):
                    if not is_pending(answer := await ask()) and not answer.is_transient:
                        return answer
                    interval += 5 if answer.code == "slow_down" else 0
    raise Unavailable(f"the code was not approved within {APPROVAL_SECONDS // 60} minutes")
