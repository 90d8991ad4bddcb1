"""Reads pages."""

from typing import NotRequired, TypedDict

from pydantic import Field, field_validator

from bridges.declare import Arguments
from bridges.web.capability import MAX_PAGE_CHARS, Web
from souls.powers import CapabilityMethod
from souls.recording import Cancelled
from souls.toolbox import Deferred, Toolbox, tool
from zoolib.errors import ZooError
from zoolib.text import one_line

MAX_URLS = 5
PAGE_CHARS = 15_000  # As in Hermes.


class Extract(Arguments):
    urls: list[str] = Field(min_length=1, max_length=MAX_URLS)
    char_limit: int = Field(PAGE_CHARS, ge=1, description="For each page")
    offset: int = Field(0, ge=0, description="The character to start at, to read on")

    @field_validator("urls", mode="before")
    @classmethod
    def _list_one(cls, urls: object) -> object:
        return [urls] if isinstance(urls, str) else urls


class Extracted(TypedDict):
    url: str  # After redirects.
    content: NotRequired[str]
    error: NotRequired[str]


def hosts_held(box: Toolbox, method: CapabilityMethod[object]) -> str:
    """Tell the model which hosts it holds for a method."""
    return f"Your hosts: {one_line(', '.join(box.scope(method) or []), 2000) or 'none'}."


@tool(needs=[Web.web_get], covers=[Web.web_get], ignores=["format"], about=lambda box: hosts_held(box, Web.web_get))
def web_extract(box: Toolbox, args: Extract) -> dict[str, list[Extracted]]:
    """Read web pages as Markdown, and PDF or Office files as text. No JavaScript is run."""
    urls = list(dict.fromkeys(args.urls))
    chars = min(args.char_limit, MAX_PAGE_CHARS // len(urls))
    results: list[Extracted] = []
    for url in urls:
        try:
            head, _, content = box.use(Web.web_get, url=url, offset=args.offset, chars=chars).partition("\n")
            results.append({"url": head.removeprefix("URL: "), "content": content.lstrip("\n")})
        except ZooError as error:
            if len(urls) == 1 or isinstance(error, Cancelled):
                raise
            note = f". {error.answer['note']}" if isinstance(error, Deferred) else ""
            results.append({"url": url, "error": f"{error}{note}"})
    return {"results": results}
