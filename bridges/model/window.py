"""Finds a model's context window: from its server, from its refusals, and from what it says that it has read."""

import asyncio
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from bridges.host.inflating import blocks
from bridges.model.apis import DIALECTS
from bridges.model.endpoint import Endpoint, is_local
from bridges.model.faults import Fault
from bridges.model.upstream import refusal_in, transport_errors
from zoolib.errors import ZooError
from zoolib.text import parse_json

if TYPE_CHECKING:
    import httpx

PROBE_SECONDS = 5
MAX_PAGE_BYTES = 8 << 20
SMALLEST_WINDOW = 512
LEAST_TRUNCATED_TOKENS = 1000  # A count below this is a miscount, and no window.
MOST_CHARS_PER_TOKEN = 6
_LOCAL_PAGES = ("/props", "/api/ps", "/api/v0/models")  # Those of llama.cpp, Ollama and LM Studio.
_LOCAL_FIELDS: tuple[str, ...] = ("n_ctx", "loaded_context_length", "context_length")  # In use, not as trained.
_FIELDS = (*_LOCAL_FIELDS, "max_model_len", "context_window", "max_input_tokens", "max_context_length")
_STATED = re.compile(
    r"(?:context (?:length|size|window)|maximum prompt length|model.len(?:gth)?|limit(?! \()|allowed|must be <=)"
    r"(?: is| of| only)*[ :(]+(\d[\d,]{2,8})|(\d{3,8}) maximum"
)


async def probe(client: "httpx.AsyncClient", endpoint: Endpoint, headers: Mapping[str, str]) -> int:
    """Ask the server for its window, which costs no tokens. Returns 0 if it states none."""
    root = urlsplit(endpoint.url)._replace(query="")
    pages = [(DIALECTS[endpoint.listing.api].url(endpoint, "/models"), _FIELDS)]
    if endpoint.is_self_hosted and is_local(endpoint.url):
        base = root.path.rstrip("/").removesuffix("/v1")
        pages = [(root._replace(path=base + path).geturl(), _LOCAL_FIELDS) for path in _LOCAL_PAGES] + pages

    async def ask(url: str, fields: tuple[str, ...]) -> int:
        with suppress(Fault, ZooError, TimeoutError, *transport_errors()):
            return next(_windows(await fetch(client, url, headers), endpoint.name, fields), 0)
        return 0

    return next(filter(None, await asyncio.gather(*(ask(*page) for page in pages))), 0)


async def fetch(client: "httpx.AsyncClient", url: str, headers: Mapping[str, str]) -> object:
    page = b""
    async with asyncio.timeout(PROBE_SECONDS), client.stream("GET", url, headers=headers) as response:
        if response.status_code != 200:
            raise await refusal_in(response)
        async for block in blocks(response):
            if len(page := page + block) > MAX_PAGE_BYTES:
                raise ZooError("its list of models passed the size limit")
    return await asyncio.to_thread(parse_json, page)


def entries(page: object) -> dict[str, Mapping[str, object]]:
    """Index a server's list of models by name."""
    listed = (page.get("data") or page.get("models")) if isinstance(page, dict) else None
    found = (entry for entry in listed if isinstance(entry, dict)) if isinstance(listed, list) else ()
    return {str(e.get("id") or e.get("slug") or e.get("name")).removeprefix("models/"): e for e in found}


def _windows(page: object, name: str, fields: tuple[str, ...]) -> Iterator[int]:
    models = entries(page)
    settings = page.get("default_generation_settings") if isinstance(page, dict) else None
    entry = models.get(name) or models.get(f"{name}:latest") or settings
    values = (entry.get(field) for field in fields) if isinstance(entry, Mapping) else ()
    return (value for value in values if isinstance(value, int) and value >= SMALLEST_WINDOW)


def stated_in(fault: Fault) -> int:
    """Return the window that a refusal names, or 0."""
    found = (int((match[1] or match[2]).replace(",", "")) for match in _STATED.finditer(fault.said.lower()))
    return next((window for window in found if window >= SMALLEST_WINDOW), 0)


def truncated_to(read_tokens: int, sent_chars: int) -> int:
    """Guess the window of a server that silently read less than it was sent, as Ollama does. Returns 0 otherwise.

    Such a server either drops whole messages, and then counts far too little, or fills its window exactly.
    """
    window = 1 << (read_tokens - 1).bit_length()
    is_short = sent_chars > read_tokens * MOST_CHARS_PER_TOKEN
    is_full = window - read_tokens <= 1 and sent_chars > read_tokens * 4
    return window if read_tokens >= LEAST_TRUNCATED_TOKENS and (is_short or is_full) else 0
