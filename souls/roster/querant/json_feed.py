"""Reads JSON Feed, versions 1 and 1.1, into the shape that feedparser gives RSS and Atom."""

import json
from typing import Any

from zoolib.errors import ZooError
from zoolib.text import to_text


def parse(untrusted: bytes) -> dict[str, Any] | None:
    """Give the feed, or None if the text is no JSON object."""
    if not to_text(untrusted, "replace").lstrip().startswith("{"):
        return None
    try:
        feed = json.loads(to_text(untrusted), strict=False)  # Templates leave line ends inside strings.
    except ZooError:
        raise ZooError("the feed is not in UTF-8, which JSON Feed must be") from None
    except (ValueError, RecursionError) as error:
        raise ZooError(f"the feed is malformed or cut off ({error})") from None
    if not isinstance(feed.get("items"), list) or "jsonfeed.org" not in _field(feed, "version"):
        raise ZooError("it is JSON, but lacks the `version` and `items` of a JSON Feed")
    entries = [_entry(item) for item in feed["items"] if isinstance(item, dict)]
    return {"version": "json", "feed": {"title_detail": {"value": _field(feed, "title")}}, "entries": entries}


def _entry(item: dict[str, Any]) -> dict[str, Any]:
    html, text = _field(item, "content_html"), _field(item, "content_text")
    return {
        "id": _field(item, "id"),
        "link": _field(item, "url") or _field(item, "external_url"),
        "title": _field(item, "title"),
        "title_detail": {"value": _field(item, "title")},
        "summary": html or text,
        "summary_detail": {"value": _field(item, "summary")},
        "content": [{"value": html, "type": "text/html"} if html else {"value": text}],
        "published": _field(item, "date_published") or _field(item, "date_modified"),
    }


def _field(table: dict[str, Any], key: str) -> str:
    """Give a field as text. The format has a reader take a number for an id too."""
    value = table.get(key)
    return str(value).encode(errors="replace").decode() if type(value) in (str, int, float) else ""
