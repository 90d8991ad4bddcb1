"""One request, to an address that has been checked. It follows no redirect and keeps no cookie."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from bridges.host.inflating import blocks
from zoolib.errors import ZooError
from zoolib.text import one_line

if TYPE_CHECKING:
    import httpx  # Slow to import, and every start loads this module.

MAX_BODY_BYTES = 2 << 20
CONNECT_SECONDS = 8
HEADERS = {"User-Agent": "zoo-of-souls", "Accept": "*/*", "Accept-Encoding": "gzip"}


@dataclass(frozen=True)
class Answer:
    status: int
    headers: "httpx.Headers"
    body: bytes
    is_cut: bool

    @property
    def content_type(self) -> str:
        return str(self.headers.get("content-type", ""))


async def resolve(host: str) -> list[str]:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise ZooError(f"the name {host} cannot be looked up: {error}") from None
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


async def get(url: "httpx.URL", addresses: Sequence[str], headers: Mapping[str, str]) -> Answer:
    """Fetch a URL. The body of a failure is left unread."""
    async with send("GET", url, addresses, headers) as response:
        if not response.is_success:
            return Answer(response.status_code, response.headers, b"", False)
        return await read(response)


@asynccontextmanager
async def send(
    method: str, url: "httpx.URL", addresses: Sequence[str], headers: Mapping[str, str], body: bytes = b""
) -> AsyncIterator["httpx.Response"]:
    """Send a request to the first of these addresses that answers, and give the response with its body unread.

    The name is never looked up again, so it cannot turn into another address after the check.
    """
    import httpx

    verify = await asyncio.to_thread(trust) if url.scheme == "https" else False
    sent = {name.lower(): value for name, value in (*HEADERS.items(), *headers.items(), ("Host", url.netloc.decode()))}
    options = {"sni_hostname": url.raw_host.decode().rstrip("."), "timeout": {"connect": CONNECT_SECONDS}}
    failure = ""
    async with httpx.AsyncHTTPTransport(verify=verify) as transport:
        for address in addresses:
            request = httpx.Request(method, url.copy_with(host=address), headers=sent, content=body, extensions=options)
            try:
                async with aclosing(await transport.handle_async_request(request)) as response:
                    yield response
                return
            except (httpx.ConnectError, httpx.ConnectTimeout) as error:
                failure = str(error) or "it does not answer"
            except (httpx.HTTPError, OSError) as error:
                raise ZooError(f"the answer of {url.host} broke off: {one_line(str(error))}") from None
    raise ZooError(f"cannot connect to {url.netloc.decode()}: {one_line(failure)}")


async def read(response: "httpx.Response", most: int | None = None) -> Answer:
    """Read a response, up to `most` bytes or else the usual limit."""
    body, most = bytearray(), most or MAX_BODY_BYTES
    async for block in blocks(response):
        body += block
        if max(len(body), response.num_bytes_downloaded) > most:
            break
    kept = bytes(body[:most])
    return Answer(response.status_code, response.headers, kept, len(body) > len(kept))


def text_of(content_type: str, untrusted_body: bytes) -> str:
    """Decode a body as a browser does."""
    from w3lib.encoding import html_to_unicode

    return html_to_unicode(content_type, untrusted_body)[1]


@cache
def trust() -> ssl.SSLContext:
    import httpx

    return httpx.create_ssl_context()
