"""The `search` capability sends a query to the service of `[search]`. The soul gives no URL, and parses the answer."""

import asyncio
from typing import TypedDict

from pydantic import Field, field_validator

from bridges.authority.credentials import Attempts, Credentials, origin_of
from bridges.authority.echoes import Echoes
from bridges.declare import Arguments, Call, Capability, Exit, remote
from bridges.flow.service import Flow
from bridges.host import fetch, hosts
from bridges.host.api import Config
from bridges.run import Run
from bridges.search.engines import Engine, engines_of
from bridges.search.results import links_of
from bridges.search.settings import SearchSettings
from bus.labels import outside
from zoolib.errors import Denied, ZooError

MAX_QUERY_CHARS = 400
MAX_SEARCHES = 100  # In one run.
MAX_ANSWER_BYTES = 1 << 20
SEARCH_SECONDS = 20


class Query(Arguments):
    query: str = Field(max_length=MAX_QUERY_CHARS, description='Operators such as site: and "a phrase" may work')
    limit: int = Field(5, ge=1, le=100, description="The most results")

    @field_validator("query")
    @classmethod
    def _check_words(cls, query: str) -> str:
        if not (words := query.split()):
            raise ValueError("say what to search for")
        return " ".join(words)


class SearchAnswer(TypedDict):
    engine: str
    body: str  # As the engine sent it.


class Search(Capability):
    key = "search"

    def __init__(self, settings: Config[SearchSettings], credentials: Credentials, flow: Flow) -> None:
        self._settings, self._credentials, self._flow = settings, credentials, flow

    def way_out(self, call: Call, method: str, args: Query) -> Exit:
        """Name the search service. The method labels its results, since strangers write those even if it is trusted."""
        return Exit("the search service", answers=False, takes_anything=True)

    @remote
    async def search_request(self, call: Call, args: Query) -> SearchAnswer:
        """Send a query to the search service. Gives the `engine` that answered, and its `body`."""
        if call.run.count("searches") > MAX_SEARCHES:
            raise Denied(f"one run may make {MAX_SEARCHES} searches")
        call.run.seen.add(outside("search results"))
        failures = []
        for engine in engines_of(self._settings()):
            try:
                async with asyncio.timeout(SEARCH_SECONDS):
                    body = await self._ask(engine, call.run, args)
            except TimeoutError:
                failures.append(f"{engine.url} gave no answer in {SEARCH_SECONDS} s")
            except ZooError as error:
                failures.append(str(error))
            else:
                echo = args.query if call.run.seen.labels.private else ""
                self._flow.note_links(call.run, await asyncio.to_thread(links_of, body, unless_in=echo))
                return {"engine": engine.name, "body": body}
        raise ZooError(f"the search failed: {'; and '.join(failures)}")

    async def _ask(self, engine: Engine, run: Run, args: Query) -> str:
        """Make the request. The operator chose its address, so that may be private, but no redirect is followed."""
        method, written, headers, body = engine.request(args.query, args.limit)
        url, attempts = hosts.parse_url(written, 16 * MAX_QUERY_CHARS), Attempts(self._credentials, written, run.soul)
        if engine.key_header and not attempts.headers:
            raise ZooError(f"{engine.name} needs a key. {_key_cure(engine)}")
        addresses = await fetch.resolve(url.raw_host.decode())
        while True:
            async with fetch.send(method, attempts.url(url), addresses, headers | attempts.headers, body) as response:
                if attempts.again(status := response.status_code, response.headers.get("www-authenticate", "")):
                    continue
                if status != 200:
                    raise ZooError(f"{engine.url} answered HTTP {status}{_cure(engine, status)}")
                answer = await fetch.read(response, MAX_ANSWER_BYTES)
                break
        if answer.is_cut:
            raise ZooError(f"{engine.url} sent more than {MAX_ANSWER_BYTES:,} bytes")
        return Echoes(self._credentials.secrets_for(written)).whole(answer.body).decode(errors="replace")


def _cure(engine: Engine, status: int) -> str:
    if status in engine.cures:
        return f": {engine.cures[status]}"
    if engine.key_header and status in (401, 403, 422):
        return f", so its key may be wrong. {_key_cure(engine)}"
    return "; check search.provider and search.url" if 300 <= status < 400 or status in (404, 405) else ""


def _key_cure(engine: Engine) -> str:
    command = f"zoo secrets set {engine.name} --host {origin_of(engine.url)} --header '{engine.key_header}'"
    return f"The operator can store one with: {command}"
