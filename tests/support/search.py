"""Stand-ins for the search services, each built from its own description of its API."""

import json
from html import escape
from urllib.parse import parse_qs, urlsplit

from tests.support.site import Site

KEY = "search-key-0123456789"


class _Routes(dict):
    def get(self, path, default):
        return super().get(urlsplit(path).path, default)


class SearchService(Site):
    """Answers as the provider does, with `hits`: a title, a URL and a description each."""

    def __init__(self, provider, hits=()):
        super().__init__()
        self.url, self.hits = f"http://{self.host}", list(hits)
        self.formats = ["html", "json"]  # SearXNG comes with the first alone.
        self.is_wary = False  # Whether DuckDuckGo sets its puzzle.
        path, answer = {
            "searxng": ("/search", self._searxng),
            "duckduckgo": ("/html/", self._duckduckgo),
            "mojeek": ("/search", self._mojeek),
            "brave-free": ("/res/v1/web/search", self._brave),
            "tavily": ("/search", self._tavily),
        }[provider]
        self.pages = _Routes({path: answer})

    @property
    def asked(self):
        """The method and the fields of the latest request."""
        method, path, body = self.sent[-1]
        if body.startswith(b"{"):
            return method, json.loads(body)
        return method, {k: v[0] for k, v in parse_qs(body.decode() or urlsplit(path).query, True).items()}

    def _searxng(self, headers):
        fields = self.asked[1]
        if fields.get("format", "html") not in self.formats:
            return 403, {}, "<title>403 Forbidden</title>"
        if not fields.get("q"):
            return _json(400, {"error": "No query"})
        results = [{"title": t, "url": u, "content": d, "score": 1 / n} for n, (t, u, d) in enumerate(self.hits, 1)]
        return _json(200, {"query": fields["q"], "results": results, "answers": [], "unresponsive_engines": []})

    def _duckduckgo(self, headers):
        if self.is_wary:
            return 202, {}, '<div class="anomaly-modal__title">Select all squares containing a duck</div>'
        item = (
            '<div class="links_main result__body"><h2 class="result__title"><a class="result__a" href="{1}">{0}</a>'
            '</h2><a class="result__snippet" href="{1}">{2}</a></div>'
        )
        return self._html(item, [("An advertisement", "https://duckduckgo.com/y.js?ad=1", "Buy"), *self.hits])

    def _mojeek(self, headers):
        return self._html('<ul class="results-standard"><li><h2><a href="{1}">{0}</a></h2><p class="s">{2}</p></ul>')

    def _html(self, item, hits=None):
        listed = "".join(item.format(*map(escape, hit)) for hit in hits or self.hits)
        return 200, {"content-type": "text/html; charset=UTF-8"}, f"<html><body>{listed}</body></html>"

    def _brave(self, headers):
        method, fields = self.asked
        if headers["x-subscription-token"] != KEY or method != "GET" or int(fields["count"]) > 20:
            return _json(422, {"type": "ErrorResponse"})
        results = [{"title": t, "url": u, "description": f"<strong>{escape(d)}</strong>"} for t, u, d in self.hits]
        return _json(200, {"type": "search", "web": {"results": results}})

    def _tavily(self, headers):
        method, fields = self.asked
        if headers["authorization"] != f"Bearer {KEY}":
            return _json(401, {"detail": {"error": "Unauthorized: missing or invalid API key."}})
        if method != "POST" or fields["max_results"] > 20:
            return _json(400, {"detail": {"error": "Invalid request."}})
        return _json(200, {"results": [{"title": t, "url": u, "content": d} for t, u, d in self.hits]})


def _json(status, value):
    return status, {"content-type": "application/json"}, json.dumps(value)
