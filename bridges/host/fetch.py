"""One GET, to an address that has been checked, within a size limit. It follows no redirect and keeps no cookie."""

import asyncio
import socket
import ssl
from collections.abc import Mapping, Sequence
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
    """Fetch a URL from the first of these addresses that answers.

    The name is never looked up again, so it cannot turn into another address after the check.
    """
    import httpx

    verify = await asyncio.to_thread(trust) if url.scheme == "https" else False
    failure = ""
    async with httpx.AsyncHTTPTransport(verify=verify) as transport:
        for address in addresses:
            request = httpx.Request(
                "GET",
                url.copy_with(host=address),
                headers={**HEADERS, **headers, "Host": url.netloc.decode()},
                extensions={"sni_hostname": url.raw_host.decode().rstrip("."), "timeout": {"connect": CONNECT_SECONDS}},
            )
            try:
                return await _read(await transport.handle_async_request(request))
            except (httpx.ConnectError, httpx.ConnectTimeout) as error:
                failure = str(error) or "it does not answer"
            except (httpx.HTTPError, OSError) as error:
                raise ZooError(f"the answer of {url.host} broke off: {one_line(str(error))}") from None
    raise ZooError(f"cannot connect to {url.netloc.decode()}: {one_line(failure)}")


async def _read(response: "httpx.Response") -> Answer:
    body = bytearray()
    try:
        if response.is_success:
            async for block in blocks(response):
                body += block
                if max(len(body), response.num_bytes_downloaded) > MAX_BODY_BYTES:
                    break
    finally:
        await response.aclose()
    kept = bytes(body[:MAX_BODY_BYTES])
    return Answer(response.status_code, response.headers, kept, len(body) > len(kept))


@cache
def trust() -> ssl.SSLContext:
    import httpx

    return httpx.create_ssl_context()
