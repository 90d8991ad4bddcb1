"""Carries out the page's calls of control methods.

A browser has six connections to a host, so a slow call may hold none: the page gets a ticket, and asks again.
"""

import asyncio
import logging
import secrets

from bridges.host.messages import Json
from prime.dashboard.source import PATIENCE_SECONDS, Source
from prime.dashboard.wording import plainly
from zoolib.errors import ZooError

KEPT_SECONDS = 300  # An outcome that nobody fetches. A browser may let a hidden page ask only once a minute.

log = logging.getLogger(__name__)


class Calls:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._by_ticket: dict[str, asyncio.Task[Json]] = {}

    async def begin(self, method: str, params: Json) -> Json:
        """Start a call, which is carried through whatever the page does, and wait a moment for its outcome."""
        ticket = secrets.token_hex(8)
        task = self._by_ticket[ticket] = asyncio.create_task(self._act(method, params))
        task.add_done_callback(lambda _: task.get_loop().call_later(KEPT_SECONDS, self._by_ticket.pop, ticket, None))
        await asyncio.wait([task], timeout=PATIENCE_SECONDS)
        return self.outcome(ticket)

    def outcome(self, ticket: str) -> Json:
        """Give a call's `result` or `error`, or its `ticket` while it is under way."""
        if (task := self._by_ticket.get(ticket)) is None:
            return {"error": "Prime ended before it answered"}
        return self._by_ticket.pop(ticket).result() if task.done() else {"ticket": ticket}

    async def _act(self, method: str, params: Json) -> Json:
        try:
            return {"result": await self._source.call(method, params)}
        except ZooError as error:
            return {"error": plainly(str(error))}
        except Exception:
            log.exception("an action of the dashboard failed")
            return {"error": "Prime failed on this command; see `zoo logs`"}
