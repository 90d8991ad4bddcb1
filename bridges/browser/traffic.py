"""Drops the requests of a page that would only fill the audit log, or ask the operator about a tracker.

It runs in the browser's sandbox, and is a courtesy. The proxy judges each request that it lets through.
"""

from contextlib import suppress

from playwright.sync_api import BrowserContext, Error, Request, Route

from bridges.host import hosts, web_rules
from zoolib.errors import ZooError
from zoolib.text import one_line

MAX_NAMED = 8


class Traffic:
    def __init__(self, context: BrowserContext) -> None:
        self.hosts: list[str] = []
        self.may_ask = False  # While the soul clicks or types. A page that only loads raises no approval.
        self.pending: set[Request] = set()
        self._foreign: dict[str, None] = {}
        self._writes: dict[str, None] = {}
        context.route("**/*", self._route)
        context.on("requestfinished", self._end)
        context.on("requestfailed", self._end)

    def notes(self) -> list[str]:
        """Say what was dropped since the last call."""
        kinds = {
            "not loaded, since you do not hold their hosts": self._foreign,
            "the page tried these writes by itself, and they were not sent, since your grant lacks them": self._writes,
        }
        self._foreign, self._writes = {}, {}
        return [f"{why}: {', '.join(named)}" for why, named in kinds.items() if named]

    def _end(self, request: Request) -> None:
        self.pending.discard(request)

    def _route(self, route: Route) -> None:
        with suppress(Error):  # Its page is gone.
            if self._passes(route.request):
                self.pending.add(route.request)
                route.continue_()
            else:
                route.abort("aborted")  # Any other reason would replace the page with an error.

    def _passes(self, sent: Request) -> bool:
        try:
            request = web_rules.Request.of(sent.method, hosts.parse_url(sent.url, len(sent.url) * 3))
        except ZooError:
            return True  # The proxy says what is wrong with it.
        decision = web_rules.decide(self.hosts, request)
        if sent.resource_type in ("media", "ping", "cspreport") and not (decision == "allow" and not request.is_read):
            return False
        is_held = any(place.covers(request.place) for place in web_rules.places(self.hosts))
        if decision == "allow" or (self.may_ask and is_held) or (request.is_read and _opens_a_page(sent)):
            return True
        named = self._writes if is_held and not request.is_read else self._foreign
        if len(named) < MAX_NAMED:
            named[one_line(web_rules.entry_for(request) if named is self._writes else request.place.entry)] = None
        return False


def _opens_a_page(request: Request) -> bool:
    try:
        return request.is_navigation_request() and request.frame.parent_frame is None
    except Error:  # A new tab has no frame yet.
        return True
