"""The routes. Reading goes through the queries, off the event loop; acting goes through Prime's control methods."""

import asyncio
import json
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from bridges.host.messages import Json
from bridges.host.status import Status
from bridges.host.web_server import read_body
from prime.control.server import MAX_REQUEST
from prime.dashboard import metrics
from prime.dashboard.calls import Calls
from prime.dashboard.guard import guarded, has_cookie, matches
from prime.dashboard.memory import Memory
from prime.dashboard.routes import every_route, overview
from prime.dashboard.routing import Reader
from prime.dashboard.source import Source
from prime.dashboard.views import MeasuredSoul
from prime.dashboard.wording import plainly
from zoolib.errors import Denied, UsageError, ZooError
from zoolib.text import parse_json
from zoolib.validation import first_fault

STATIC = Path(__file__).with_name("static")
COOKIE_SECONDS = 90 * 86400
MOST_READERS = 2  # Threads, so that a busy page cannot take those that Prime needs.


def make_app(source: Source) -> ASGIApp:
    site = _Site(source)
    routes = [
        Route("/", site.page),
        Route("/health", site.health),
        Route("/healthz", site.health),
        Route("/metrics", site.metrics),
        Route("/api/status", site.status),
        Route("/api/read/{query}", site.read),
        Route("/api/call/{method}", site.call, methods=["POST"]),
        Route("/api/outcome/{ticket}", site.outcome),
        Route("/static/all.css", site.styles),
        Mount("/static", StaticFiles(directory=STATIC)),
    ]
    return guarded(Starlette(routes=routes, exception_handlers={ZooError: _explain}), lambda: source.token)


class _Site:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._shell = (STATIC / "index.html").read_text()
        self._styles = "".join(file.read_text() for file in (STATIC / "base.css", *sorted(STATIC.glob("views/*.css"))))
        self._routes = every_route()
        self._memory = Memory()
        self._readers = asyncio.Semaphore(MOST_READERS)
        self._calls = Calls(source)

    async def page(self, request: Request) -> Response:
        """Serve the same empty shell for all. The token in the address is traded for the cookie and the page's key."""
        token = self._source.token
        if not matches(request.query_params.get("token"), token.whole):
            return HTMLResponse(self._shell, 200 if has_cookie(request, token) else 401)
        response = HTMLResponse(self._shell.replace('data-page-key=""', f'data-page-key="{token.page_key}"'))
        response.set_cookie(token.cookie_name, token.cookie, COOKIE_SECONDS, httponly=True, samesite="strict")
        return response

    async def styles(self, request: Request) -> Response:
        return Response(self._styles, media_type="text/css")

    async def health(self, request: Request) -> Response:
        status = self._source.status()
        return JSONResponse({key: status[key] for key in ("healthy", "running")}, 200 if status["healthy"] else 503)

    async def metrics(self, request: Request) -> Response:
        status = self._source.status()
        souls, totals = await self._measured(status), await self._read(overview.totals.__name__, {})
        return Response(await asyncio.to_thread(metrics.render, status, souls, totals), media_type=metrics.CONTENT_TYPE)

    async def status(self, request: Request) -> Response:
        """Serve the status. With `?seen=VERSION` it waits for a change, which is how the page stays live."""
        seen = request.query_params.get("seen", "")[:18]
        version = await self._source.changed(int(seen) if seen.isdecimal() else -1)
        status = self._source.status()
        added = {"failures": self._source.failures(), "version": version}
        return JSONResponse({**status, **added, "souls": await self._measured(status)})

    async def read(self, request: Request) -> Response:
        found = await self._read(request.path_params["query"], dict(request.query_params))
        return await asyncio.to_thread(_json, found)

    async def call(self, request: Request) -> Response:
        method = request.path_params["method"]
        if method not in self._routes.actions:
            raise Denied(f"the dashboard may not call {method[:40]!r}; use the `zoo` command")
        return _json(await self._calls.begin(method, await _params(request)))

    async def outcome(self, request: Request) -> Response:
        return _json(self._calls.outcome(request.path_params["ticket"]))

    async def _measured(self, status: Status) -> list[MeasuredSoul]:
        used = await self._memory.of({soul["pid"] for soul in status["souls"] if soul["pid"]})
        return [{**soul, "memory_bytes": used.get(soul["pid"] or 0)} for soul in status["souls"]]

    async def _read(self, query: str, params: dict[str, str]) -> Any:
        def in_thread() -> Any:
            with Reader(self._source.roots, self._source.settings()) as reader:
                return self._routes.queries[query](reader, **params)

        if query not in self._routes.queries or params.keys() & {"zoo", "self"}:  # pydantic's wrapper has a `self`.
            raise UsageError(f"the dashboard has no query {query[:40]!r}; reload the page after an upgrade")
        try:
            async with self._readers:
                return await asyncio.to_thread(in_thread)
        except ValidationError as error:
            raise UsageError(f"this address is wrong: {plainly(first_fault(error))}") from None


def _json(value: object) -> Response:
    """Answer in ASCII, since a file's name can hold what UTF-8 cannot."""
    return Response(json.dumps(value), media_type="application/json")


async def _params(request: Request) -> Json:
    if (body := await read_body(request, MAX_REQUEST)) is None:
        raise UsageError(f"a command may have {MAX_REQUEST:,} bytes")
    if not isinstance(params := parse_json(body or b"{}"), dict):
        raise UsageError("the body must be a JSON object of parameters")
    return params


async def _explain(request: Request, error: Exception) -> Response:
    return JSONResponse({"error": str(error)}, 403 if isinstance(error, Denied) else 400)
