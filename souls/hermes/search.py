"""Reads a search engine's answer, by Hermes' own back ends and by ddgs, on which its keyless one stands."""

import json
from functools import partial
from typing import Any, TypedDict
from unittest.mock import patch

import httpx
from plugins.web.brave_free.provider import BraveFreeWebSearchProvider
from plugins.web.searxng import provider as searxng
from plugins.web.tavily.provider import TavilyWebSearchProvider

from bridges.search.capability import Query, SearchAnswer
from zoolib.errors import ZooError
from zoolib.text import one_line

_BACK_ENDS = {
    "searxng": searxng.SearXNGWebSearchProvider,
    "brave-free": BraveFreeWebSearchProvider,
    "tavily": TavilyWebSearchProvider,
}
_HELD = "http://held-by-prime.invalid"  # Stands for the address and the key alike.


class Hit(TypedDict):
    title: str
    url: str
    description: str


def hits_in(answer: SearchAnswer, query: Query) -> list[Hit]:
    """Give the results of an answer, best first. Their text may hold HTML."""
    engine, body = answer["engine"], answer["body"]
    try:
        hits = _by_hermes(engine, body, query) if engine in _BACK_ENDS else _by_ddgs(engine, body)
        if not hits and engine == "searxng" and (silent := json.loads(body).get("unresponsive_engines")):
            raise ZooError(f"SearXNG found nothing, but some of its engines failed: {one_line(str(silent))}")
    except ZooError:
        raise
    except Exception as error:  # noqa: BLE001 - An answer of another shape raises whatever its reader trips on.
        raise _unreadable(engine, str(error)) from None
    return hits


def _by_hermes(engine: str, body: str, query: Query) -> list[Hit]:
    """Run a back end, and answer its request with what Prime has got."""

    def respond(method: str, url: str, **_: object) -> httpx.Response:
        return httpx.Response(200, text=body, request=httpx.Request(method, url))

    with (
        patch.multiple(httpx, get=partial(respond, "GET"), post=partial(respond, "POST")),
        patch.object(searxng, "_searxng_url", lambda: _HELD),
        patch("agent.web_search_provider.get_provider_env", lambda name: _HELD),
    ):
        found = _BACK_ENDS[engine]().search(query.query, query.limit)
    if not found["success"]:
        raise _unreadable(engine, found["error"])
    return [_hit(each["title"], each["url"], each["description"]) for each in found["data"]["web"]]


def _by_ddgs(engine: str, body: str) -> list[Hit]:
    from ddgs.engines import ENGINES

    reader: Any = object.__new__(ENGINES["text"][engine])  # Its constructor only makes an HTTP client.
    hits = [
        _hit(each.title, each.href, each.body) for each in reader.post_extract_results(reader.extract_results(body))
    ]
    if not any(hit["url"] for hit in hits) and ("anomaly-modal" in body or "captcha" in body.lower()):
        raise ZooError(
            f"{engine} takes the Zoo for a robot. Try later, or the operator can set another search.provider"
        )
    return hits


def _hit(title: object, url: object, description: object) -> Hit:
    return {"title": str(title or ""), "url": str(url or ""), "description": str(description or "")}


def _unreadable(engine: str, why: str) -> ZooError:
    return ZooError(f"that is no answer of {engine} ({one_line(why)}); check search.provider and search.url")
