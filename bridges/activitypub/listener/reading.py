"""Reads HTTP from one of Prime's streams."""

from base64 import b64decode
from dataclasses import dataclass

import h11

from bridges.activitypub.exchange import MAX_DOCUMENT_BYTES, RECEIVE
from bridges.ocapn.vat import Ref

MAX_HEAD_BYTES = 64 << 10


@dataclass(frozen=True)
class Answer:
    status: int
    content_type: str
    body: bytes | None  # None if it is too long.
    location: str = ""


def headers_of(head: h11.Request | h11.Response) -> dict[str, str]:
    """Give the headers by their names in lower case. Of one that is repeated, the first counts."""
    return {name.decode(): value.decode("latin-1") for name, value in reversed(head.headers)}


class Reading:
    """One message on one stream. Its methods raise `h11.RemoteProtocolError` for what is no HTTP, or breaks off."""

    def __init__(self, prime: Ref, stream: int, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self._prime, self._stream = prime, stream
        self.http = h11.Connection(role, MAX_HEAD_BYTES)

    async def request(self) -> h11.Request:
        if not isinstance(head := await self._next(), h11.Request):
            raise h11.RemoteProtocolError("there is no request")
        return head

    async def answer(self, *, with_body: bool) -> Answer:
        self.http.send(h11.Request(method="GET", target="/", headers=[("Host", "-")]))  # h11 reads no answer to none.
        while isinstance(head := await self._next(), h11.InformationalResponse):
            pass
        if not isinstance(head, h11.Response):
            raise h11.RemoteProtocolError("there is no answer")
        body = await self.body() if with_body and head.status_code == 200 else b""
        headers = headers_of(head)
        return Answer(head.status_code, headers.get("content-type", ""), body, headers.get("location", ""))

    async def body(self) -> bytes | None:
        """Read the body. Give None as soon as it is longer than a document may be."""
        body = bytearray()
        while isinstance(event := await self._next(), h11.Data):
            body += event.data
            if len(body) > MAX_DOCUMENT_BYTES:
                return None
        return bytes(body)

    async def _next(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(b64decode(await RECEIVE.call(self._prime, self._stream)))
        return event
