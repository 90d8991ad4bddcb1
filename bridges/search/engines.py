"""The one request that each search service may be sent. No I/O."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal
from urllib.parse import urlencode

from bridges.search.settings import SearchSettings

_FORM, _JSON = "application/x-www-form-urlencoded", "application/json"
_MOST = 20  # Results that the keyed services give.


@dataclass(frozen=True)
class Engine:
    name: str  # That of the code which reads its answers, in Hermes or in ddgs.
    origin: str
    path: str
    fields: Callable[[str, int], Mapping[str, object]]  # From the query and the number of results.
    sent_as: Literal["query", "form", "json"] = "query"
    accepts: str = _JSON
    key_header: str = ""  # If it needs a key.
    cures: Mapping[int, str] = field(default_factory=dict)  # By HTTP status.

    @property
    def url(self) -> str:
        return self.origin + self.path

    def request(self, query: str, limit: int) -> tuple[str, str, dict[str, str], bytes]:
        """Give the method, URL, headers and body."""
        fields, headers = self.fields(query, min(limit, _MOST)), {"Accept": self.accepts}
        if self.sent_as == "query":
            return "GET", f"{self.url}?{urlencode(fields)}", headers, b""
        kind, body = (_FORM, urlencode(fields)) if self.sent_as == "form" else (_JSON, json.dumps(fields))
        return "POST", self.url, headers | {"Content-Type": kind}, body.encode()


_BLOCKED = dict.fromkeys(
    (202, 403, 429), "it takes the Zoo for a robot. Try later, or the operator can set another search.provider"
)
PROVIDERS = {  # Each provider's engines are tried in turn.
    "ddgs": [
        Engine(
            "duckduckgo",
            "https://html.duckduckgo.com",
            "/html/",
            lambda query, _: {"q": query, "b": "", "l": "us-en"},
            "form",
            "text/html",
            cures=_BLOCKED,
        ),
        Engine(
            "mojeek",
            "https://www.mojeek.com",
            "/search",
            lambda query, _: {"q": query},
            accepts="text/html",
            cures=_BLOCKED,
        ),
    ],
    "searxng": [
        Engine(
            "searxng",
            "",
            "/search",
            lambda query, _: {"q": query, "format": "json", "pageno": 1},
            cures={
                403: "SearXNG gives no JSON until `json` is added to `search.formats` in its settings.yml",
                429: "its limiter refuses programs; add this machine to `pass_ip` in its limiter.toml",
            },
        )
    ],
    "brave-free": [
        Engine(
            "brave-free",
            "https://api.search.brave.com",
            "/res/v1/web/search",
            lambda query, limit: {"q": query, "count": limit},
            key_header="X-Subscription-Token: {}",
        )
    ],
    "tavily": [
        Engine(
            "tavily",
            "https://api.tavily.com",
            "/search",
            lambda q, limit: {"query": q, "max_results": limit, "include_raw_content": False, "include_images": False},
            "json",
            key_header="Authorization: Bearer {}",
        )
    ],
}


def engines_of(settings: SearchSettings) -> list[Engine]:
    """List the engines that a query may go to. With `url` set, it goes nowhere else."""
    engines = PROVIDERS[settings.provider]
    if not settings.url:
        return engines
    return [replace(engines[0], origin=settings.url.rstrip("/").removesuffix(engines[0].path.rstrip("/")))]
