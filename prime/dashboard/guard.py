"""Who may ask for what. Every request passes here, and whatever is not listed needs the operator."""

import hmac
import re
from collections.abc import Callable

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from prime.dashboard.access import Token

# Any port, so that a tunnel may end on another. A name that DNS could point here is what must be refused.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)
_HOLDS_NO_DATA = re.compile(r"/|/healthz?|/static/.*")
SIGN_IN = "The dashboard needs its token. Run `zoo dashboard`, and open the address that it prints."

HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
}


def matches(untrusted: str | None, secret: str) -> bool:
    return hmac.compare_digest((untrusted or "").encode(), secret.encode())


def has_cookie(request: Request, token: Token) -> bool:
    return matches(request.cookies.get(token.cookie_name), token.cookie)


def refusal(request: Request, token: Token) -> tuple[int, str] | None:
    host, path = request.headers.get("host", ""), request.scope["path"]
    if not _LOOPBACK.fullmatch(host):
        return 403, "The dashboard answers only as 127.0.0.1 or localhost."
    if request.headers.get("origin") not in (None, f"http://{host}"):
        return 403, "The dashboard answers only its own page."
    bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
    if _HOLDS_NO_DATA.fullmatch(path) or matches(bearer, token.whole):
        return None
    if path == "/metrics":
        if matches(bearer, token.metrics) or has_cookie(request, token):
            return None
        return 401, "Send the token that `zoo dashboard --metrics-token` prints, as a bearer token."
    return None if has_cookie(request, token) and matches(bearer, token.page_key) else (401, SIGN_IN)


def guarded(app: ASGIApp, token: Callable[[], Token]) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = "no-cache" if scope["path"].startswith("/static/") else "no-store"
                MutableHeaders(scope=message).update(HEADERS | {"cache-control": caching})
            await send(message)

        refused = refusal(Request(scope), token())
        answer = JSONResponse({"error": refused[1]}, refused[0]) if refused else app
        await answer(scope, receive, send_with_headers)

    return guard
