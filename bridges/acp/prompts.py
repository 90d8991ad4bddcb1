"""Turns the blocks of an editor's prompt into the words and the files of a request."""

import base64
import json
import mimetypes
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from urllib.parse import unquote

from acp import schema

from bridges.host.attachments import WORDLESS
from bridges.host.delivery import Attachment
from zoolib.errors import UsageError
from zoolib.text import one_line, to_json

MAX_INLINE_BYTES = 48_000  # Of a prompt's text, as JSON. With the names of its files, it fits in a signal.


@dataclass
class Request:
    parts: list[str] = field(default_factory=list)
    files: list[Attachment] = field(default_factory=list)
    has_quotes: bool = False

    @property
    def text(self) -> str:
        return "\n\n".join(self.parts) or (WORDLESS if self.files else "")

    def add(self, block: object, room: int) -> None:
        match block:
            case schema.TextContentBlock(text=text) if _size(text) <= room:
                self.parts.append(text)
            case schema.TextContentBlock(text=text):
                self._attach("pasted.txt", text.encode(errors="replace"))
            case schema.ResourceContentBlock(uri=uri):
                self.parts.append(f"[a link to {uri}]")
            case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents(uri=uri, text=text)):
                quoted = f"Attached, from {json.dumps(uri)}:\n" + "\n".join(f"> {line}" for line in text.splitlines())
                if _size(quoted) <= room or not text:
                    self.parts.append(quoted)
                    self.has_quotes = True
                else:
                    self._attach(uri, text.encode(errors="replace"))
            case schema.EmbeddedResourceContentBlock(resource=schema.BlobResourceContents(uri=uri, blob=blob)):
                self._attach(uri, _decoded(blob))
            case schema.ImageContentBlock(data=data, mime_type=kind):
                self._attach(f"image{mimetypes.guess_extension(kind) or '.png'}", _decoded(data))
            case _:
                raise UsageError("a soul takes text, documents and images; leave out audio")

    def _attach(self, uri: str, content: bytes) -> None:
        path = unquote(uri.partition("#")[0].partition("?")[0])
        self.files.append(Attachment(PurePosixPath(path).name, content))
        if "/" in uri:
            self.parts.append(f"[a file attached from {json.dumps(one_line(uri, 200))}]")


def request_of(blocks: Iterable[object]) -> Request:
    """Read a prompt. Text stays in place while there is room, and the operator's own words get that room first."""
    blocks, request = list(blocks), Request()
    words = [_size(each.text) if isinstance(each, schema.TextContentBlock) else 0 for each in blocks]
    room, to_come = MAX_INLINE_BYTES, sum(size for size in words if size <= MAX_INLINE_BYTES)
    for block, size in zip(blocks, words, strict=True):
        before = len(request.parts)
        request.add(block, room if size else room - to_come)
        room -= sum(map(_size, request.parts[before:]))
        to_come -= size if size <= MAX_INLINE_BYTES else 0
    return request


def _size(text: str) -> int:
    return len(to_json(text).encode(errors="replace"))


def _decoded(untrusted: str) -> bytes:
    try:
        return base64.b64decode(untrusted)
    except ValueError:
        raise UsageError("an attached file is not in Base64") from None
