"""Sends requests to other servers. Prime writes each, and the listener reads its answer.

The rules for addresses are those of the `web` capability.
"""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import httpx

from bridges.activitypub.exchange import READ_ANSWER, Answered
from bridges.activitypub.streams import Streams
from bridges.host import fetch, hosts
from bridges.ocapn.vat import Ref
from zoolib.errors import Busy, Denied, ZooError
from zoolib.text import one_line

EXCHANGE_SECONDS = 15
_HEADERS = {**fetch.HEADERS, "Accept-Encoding": "identity", "Connection": "close"}


@dataclass(eq=False)
class Servers:
    streams: Streams
    allowed: Sequence[str]
    plain_http: bool

    def admit(self, untrusted_url: str) -> httpx.URL:
        url = hosts.parse_url(untrusted_url)
        if not hosts.covers(self.allowed, place := hosts.place_of(url)):
            raise Denied(f"{place.entry} is not among activitypub.hosts")
        if url.scheme != "https" and not self.plain_http:
            raise Denied(f"{place.entry} must be reached by https")
        return url

    async def ask(self, listener: Ref, url: httpx.URL, headers: Mapping[str, str], body: bytes) -> tuple[int, int]:
        """Send a GET, or with a body a POST. Give the answer's stream and its status, or raise `Denied` or `Busy`."""
        fields = {**_HEADERS, **headers, **({"Content-Length": str(len(body))} if body else {})}
        lines = [f"{'POST' if body else 'GET'} {url.raw_path.decode()} HTTP/1.1", *map(": ".join, fields.items())]
        try:
            async with asyncio.timeout(EXCHANGE_SECONDS):
                reader, writer = await self._connect(url)
                with self.streams.showing(reader, writer) as stream:
                    writer.write("\r\n".join([*lines, "", ""]).encode() + body)
                    status = await _status(listener, Answered(stream=stream.id, is_kept=not body))
        except TimeoutError:
            raise Busy(f"{url.host} did not answer within {EXCHANGE_SECONDS} s") from None
        if status is None:
            raise Busy(f"the answer of {url.host} broke off")
        return stream.id, status

    async def _connect(self, url: httpx.URL) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """Connect to the first checked address that answers. The name is never looked up again."""
        place, failure = hosts.place_of(url), ""
        addresses = await self._addresses(place)
        trust = await asyncio.to_thread(fetch.trust) if url.scheme == "https" else None
        for address in addresses:
            try:
                async with asyncio.timeout(fetch.CONNECT_SECONDS):
                    name = place.host if trust else None
                    return await asyncio.open_connection(address, place.port, ssl=trust, server_hostname=name)
            except OSError as error:
                failure = str(error) or "it does not answer"
        raise Busy(f"cannot connect to {url.netloc.decode()}: {one_line(failure)}")

    async def _addresses(self, place: hosts.Place) -> list[str]:
        try:
            found = await fetch.resolve(place.host)
        except ZooError as error:
            raise Busy(str(error)) from None
        if allowed := [address for address in found if hosts.may_dial(self.allowed, address, place.port)]:
            return allowed
        raise Denied(f"{place.host} has no public address, and activitypub.hosts does not name its address")


async def _status(listener: Ref, answered: Answered) -> int | None:
    try:
        return await READ_ANSWER.call(listener, answered)
    except ZooError:
        return None  # Not its words: a soul is told why its post was not delivered.
