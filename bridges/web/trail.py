"""Applies information flow to each host that one call of `web` reaches. The gate sees only the first."""

import asyncio
import html
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from urllib.parse import urljoin

from bridges.declare import Call, Exit
from bridges.flow.links import MAX_LINKS, links_in, spelling, strings_in
from bridges.flow.service import Flow
from bridges.run import Seen
from bridges.web.client import Hops, Outgoing
from zoolib.errors import Denied
from zoolib.text import one_line

_RELATIVE = re.compile(r"""(?:\bhref=["']|<link>\s*)(?!https?:)([^\s<>"']{1,2048})""")


def exit_of(outgoing: Outgoing, written: str = "") -> Exit:
    """Give the way out of a request. A `Trail` takes its answer, which may come from another host."""
    is_plain = outgoing.method == "GET" and not outgoing.headers and not outgoing.body
    return Exit(outgoing.request.place.entry, (written or str(outgoing.url)) if is_plain else "", answers=False)


class Trail(Hops):
    def __init__(self, flow: Flow, call: Call, outgoing: Outgoing, written: str) -> None:
        self._flow, self._run, self._is_approved = flow, call.run, call.approved
        self._sender = replace(call.run, seen=Seen(call.run.seen.labels))  # As it was when it made the request up.
        self._first = self._last = exit_of(outgoing, written)
        self._could_leak = flow.could_leak(self._sender, self._first)
        self._sent = [written, str(outgoing.url), *outgoing.headers.values(), outgoing.body.decode()]
        self._urls: set[str] = set()
        self.go_to(outgoing, is_redirect=False)

    def go_to(self, outgoing: Outgoing, *, is_redirect: bool = True) -> None:
        hop = exit_of(outgoing)
        if is_redirect:
            self._check(hop, str(outgoing.url))
        self._last = hop
        self._flow.note_exit(self._run, Exit(hop.party))
        if hop.url and (self._is_approved or not self._could_leak):  # To send it again tells its host nothing new.
            self._urls |= {spelling(hop.url), spelling(hop.url if is_redirect else self._first.url)}

    async def note(self, text: str, url: str) -> None:
        """Remember the links in the answer, unless a trusted host gave it."""
        if not self._flow.trusts(self._run.soul, self._last.party):
            echo = "\n".join(self._sent) if self._could_leak else ""
            links = await asyncio.to_thread(lambda: links_in("\n".join(_readings(text, url)), unless_in=echo))
            self._flow.note_links(self._run, links | self._urls)

    def _check(self, hop: Exit, url: str) -> None:
        """Refuse a redirect that could pass on what only the host before it was allowed to hear."""
        is_unread = self._could_leak and not self._is_approved
        may_hold_data = is_unread or self._flow.trusts(self._run.soul, self._last.party)
        if may_hold_data and (why := self._flow.why_hold(self._sender, hop)):
            raise Denied(
                f"{self._last.party} redirects to {one_line(url, 2048)}, which was not followed: {why} "
                "Request that URL itself, and the operator will be asked"
            )


def _readings(text: str, url: str) -> Iterator[str]:
    """Give a body in each form in which a reader of Markdown, XML or JSON would find its links."""
    with suppress(ValueError, RecursionError):
        text = "\n".join(strings_in(json.loads(text))) or text
    yield text
    if text.lstrip().startswith("<"):
        yield (text := html.unescape(text))
        for relative in _RELATIVE.findall(text)[:MAX_LINKS]:
            with suppress(ValueError):
                yield urljoin(url, relative)
