"""Turns a download into text. Prime parses none: HTML and documents go to `souls/page_reader.py`, in a sandbox."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any, TypedDict
from urllib.parse import urlsplit

from bridges.host.fetch import text_of
from bridges.host.pipes import last_words
from bridges.host.sandboxes import Process, Program, Sandboxes
from zoolib.document_kinds import sniffed_suffix
from zoolib.errors import ZooError
from zoolib.startup import command_for
from zoolib.text import one_line, plain_lines, visible

MAX_TEXT_BYTES = 4 << 20
READ_SECONDS = 75
MEMORY_MB = 1024
MOST_AT_ONCE = 4
SPARE_SECONDS = 120

Linger = Callable[[Coroutine[Any, Any, None]], object]

_READER = Program(command_for("souls.page_reader"), python=True, memory_mb=MEMORY_MB, may_run_unconfined=True)
_TEXTUAL = re.compile(
    r"|text/.*|.*[/+](xml|json)|application/(x-)?(javascript|toml|yaml|sh|shellscript|ndjson|jsonl|sql|octet-stream)"
    r"|application/(csv|vnd\.ms-excel)"  # Many servers call a CSV file Excel's.
)
_FEED = re.compile(r"<(rss|feed|rdf:RDF)[\s>]")
_OFFICE = "application/vnd.openxmlformats-officedocument"
_DOCUMENTS = {
    "application/pdf": ".pdf",
    f"{_OFFICE}.wordprocessingml.document": ".docx",
    f"{_OFFICE}.spreadsheetml.sheet": ".xlsx",
    f"{_OFFICE}.presentationml.presentation": ".pptx",
}


class Source(TypedDict):
    url: str
    suffix: str  # Names the body's kind.


@dataclass(frozen=True)
class Page:
    url: str  # After redirects.
    title: str
    text: str
    menus: str = ""  # The navigation, side bars and footer around the text.

    @property
    def whole(self) -> str:
        return "\n\n".join(filter(None, [self.text, self.menus]))


@dataclass
class _Spare:
    """A reader that has read nothing yet. Closing its stack ends it."""

    process: Process | None = None
    stack: AsyncExitStack = field(default_factory=AsyncExitStack)
    taken: asyncio.Event = field(default_factory=asyncio.Event)


def document_suffix(url: str, content_type: str) -> str:
    """Name the kind of document that a response announces, or give "" for anything else."""
    media_type, suffix = _media_type(content_type), PurePosixPath(urlsplit(url).path).suffix.lower()
    is_named = suffix in _DOCUMENTS.values() and not media_type.startswith("text/") and "html" not in media_type
    return _DOCUMENTS.get(media_type) or (suffix if is_named else "")


class PageReader:
    """Reads each download in a fresh sandbox. Starting one takes far longer than a page, so one may stand ready."""

    def __init__(self, sandboxes: Sandboxes) -> None:
        self._sandboxes, self._room = sandboxes, asyncio.Semaphore(MOST_AT_ONCE)
        self._spare: _Spare | None = None

    async def read(self, url: str, content_type: str, untrusted_body: bytes, linger: Linger | None = None) -> Page:
        """Give HTML as Markdown, and a document as text. Feeds and other text stay as they are.

        `linger` owns a spare reader, which is started for the next page.
        """
        if suffix := document_suffix(url, content_type) or sniffed_suffix(untrusted_body):
            return await self._convert({"url": url, "suffix": suffix}, untrusted_body, linger)
        media_type = _media_type(content_type)
        text = await asyncio.to_thread(_plain_text, url, content_type, untrusted_body)
        start = text[:1024].lstrip()
        if ("html" in media_type or start.lower().startswith(("<!doctype html", "<html"))) and not _FEED.search(start):
            return await self._convert({"url": url, "suffix": ".html"}, text.encode(errors="replace"), linger)
        return Page(url, "", await asyncio.to_thread(visible, text))

    async def _convert(self, source: Source, body: bytes, linger: Linger | None) -> Page:
        try:
            async with self._room, asyncio.timeout(READ_SECONDS), self._take() as process:
                if linger:
                    linger(self._stand_by())
                output = await _answer(process, json.dumps(source).encode() + b"\n" + body)
        except TimeoutError:
            raise ZooError(f"{source['url']} is so tangled that it was not read in {READ_SECONDS} s") from None
        except ZooError as error:
            raise ZooError(f"{source['url']} cannot be read: {error}") from None
        title, _, text = output[:MAX_TEXT_BYTES].decode(errors="ignore").partition("\n")
        cut = f"\n[cut after {MAX_TEXT_BYTES:,} bytes of text]" if len(output) > MAX_TEXT_BYTES else ""
        parts = text.split("\0", 1) if source["suffix"] == ".html" else [text]
        parts = await asyncio.to_thread(lambda: list(map(visible, parts)))
        return Page(source["url"], one_line(title), parts[0] + cut, *parts[1:])

    async def _stand_by(self) -> None:
        """Keep a reader ready until it is taken, or nobody has wanted it for long."""
        if self._spare:
            return
        self._spare = spare = _Spare()
        with suppress(TimeoutError, ZooError, OSError):  # The next page starts its own reader, and reports any fault.
            async with spare.stack:
                try:
                    spare.process = await spare.stack.enter_async_context(self._sandboxes.start(_READER))
                    await asyncio.wait_for(spare.taken.wait(), SPARE_SECONDS)
                finally:
                    if self._spare is spare:
                        self._spare = None

    @asynccontextmanager
    async def _take(self) -> AsyncIterator[Process]:
        """Take the spare reader over, or start one."""
        if (spare := self._spare) and spare.process and spare.process.returncode is None:
            self._spare = None
            spare.taken.set()
            async with spare.stack.pop_all():
                yield spare.process
        else:
            async with self._sandboxes.start(_READER) as process:
                yield process


async def _answer(process: Process, request: bytes) -> bytes:
    """Give the reader's output, or one byte more than may be kept."""
    process.stdin.write(request)
    process.stdin.close()
    complaint = asyncio.create_task(last_words(process.stderr))
    try:
        return await process.stdout.readexactly(MAX_TEXT_BYTES + 1)
    except asyncio.IncompleteReadError as whole:
        if await process.wait():
            raise ZooError(one_line(await complaint, 400) or "its reader was killed") from None
        return whole.partial
    finally:
        complaint.cancel()
        await asyncio.wait([complaint])


def _plain_text(url: str, content_type: str, untrusted_body: bytes) -> str:
    media_type = _media_type(content_type)
    text = text_of(content_type, untrusted_body) if _TEXTUAL.fullmatch(media_type) else "\x00"
    if "\x00" in text[:4096]:
        raise ZooError(f"{url} is not text but {one_line(media_type, 60) or 'binary data'}")
    return plain_lines(text)


def _media_type(content_type: str) -> str:
    return content_type.split(";", maxsplit=1)[0].strip().lower()
