"""The arguments and the result of `http_request`."""

import asyncio
import json
import re
from contextlib import suppress
from typing import NotRequired, TypedDict

from pydantic import Field, field_validator

from bridges.declare import Arguments
from bridges.host import hosts, web_rules
from bridges.host.fetch import text_of
from bridges.web.client import Incoming, Outgoing
from zoolib.text import one_line, visible

MAX_SENT_CHARS = 1 << 20
MAX_HEADERS = 50
SHOWN_CHARS = 20_000
_PRIMES_OWN = web_rules.HOST_HEADERS | set(
    "accept-encoding connection content-encoding content-length expect te trailer transfer-encoding upgrade".split()
)


class HttpRequest(Arguments):
    url: str = Field(max_length=hosts.MAX_URL_CHARS)
    method: str = Field("GET", description="Such as GET, POST, PUT, PATCH or DELETE")
    headers: dict[str, str] = Field({}, max_length=MAX_HEADERS, repr=False)
    body: str = Field("", max_length=MAX_SENT_CHARS, repr=False, description="Text. JSON needs no Content-Type")
    save_to: str = Field("", max_length=1024, description="A file in a folder of yours, to download the body to")

    @field_validator("method")
    @classmethod
    def _check_method(cls, written: str) -> str:
        if not re.fullmatch(web_rules.METHOD, method := written.strip().upper()) or method == "CONNECT":
            raise ValueError("expected a method such as GET or POST; no tunnel is made")
        return method

    @field_validator("headers")
    @classmethod
    def _check_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            if not re.fullmatch(r"[\w.-]{1,100}", name, re.ASCII) or not re.fullmatch(r"[\t -~]{0,8000}", value):
                raise ValueError(f"{name[:40]!r} needs a plain name, and a value of one line of ASCII")
            if web_rules.header_name(name) in _PRIMES_OWN:
                raise ValueError(f"{name} is not yours to set; leave it out")
        return {name.lower(): value.strip() for name, value in headers.items()}

    @field_validator("body", mode="before")
    @classmethod
    def _spell_json(cls, body: object) -> object:
        """Models often give JSON as itself, and not as text."""
        return json.dumps(body, ensure_ascii=False) if isinstance(body, dict | list) else body

    @property
    def outgoing(self) -> Outgoing:
        implied = {"content-type": _type_of(self.body)} if self.body else {}
        return Outgoing(hosts.parse_url(self.url), self.method, implied | self.headers, self.body.encode())


class HttpResult(TypedDict):
    status: int
    url: str  # After redirects.
    headers: dict[str, str]
    body: NotRequired[str]
    saved: NotRequired[str]
    note: NotRequired[str]


def head_of(incoming: Incoming) -> HttpResult:
    headers = list(incoming.response.headers.items())[:MAX_HEADERS]
    shown = {incoming.masked(name)[:100]: one_line(incoming.masked(value), 2000) for name, value in headers}
    result: HttpResult = {"status": incoming.response.status_code, "url": incoming.url, "headers": shown}
    if incoming.unfollowed:
        result["note"] = f"The request was sent, but its redirect was not followed: {incoming.unfollowed}"
    return result


async def text_in(incoming: Incoming) -> str:
    answer = await incoming.read()
    text = await asyncio.to_thread(text_of, answer.content_type, answer.body)
    if "\x00" in text[:4096]:
        return f"[{len(answer.body):,} bytes{' or more' if answer.is_cut else ''} that are not text; use save_to]"
    return visible(text.replace("\r\n", "\n"))


def shortened(text: str) -> str:
    return text if len(text) <= SHOWN_CHARS else f"{text[:SHOWN_CHARS]}\n[cut; save_to keeps the whole body]"


def _type_of(body: str) -> str:
    with suppress(ValueError, RecursionError):
        json.loads(body)
        return "application/json"
    return "text/plain; charset=utf-8"
