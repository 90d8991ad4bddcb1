"""Decides which steps hand a page the soul's words. That is the leak: a page sends them when it likes."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urljoin

from bridges.browser.messages import ForPage
from bridges.declare import Exit, MustAsk
from bridges.flow.links import MAX_LINKS, links_in, spelling
from bridges.flow.service import Flow
from bridges.host import hosts
from bridges.host.messages import Json
from bridges.network.browsing import Told
from bridges.network.passes import Passes
from bridges.run import Run
from zoolib.errors import ZooError

_HREF = re.compile(r"""^\s*- /url: ["']?(\S+?)["']?$""", re.MULTILINE)


@dataclass(frozen=True)
class Handing:
    flow: Flow
    passes: Passes

    def exit(self, run: Run, party: str, args: ForPage) -> Exit:
        """Give the way out of a step on a page. The proxy labels the run for each host that answers."""
        return Exit(party, answers=False, takes_anything=bool(self.passes.find(run, _terms(party, args))))

    def allow_once(self, run: Run, args: ForPage) -> str:
        """Carry out an approved step. Its page has closed with the turn, so the soul must take it again."""
        self.passes.give(run, _terms(args.page, args))
        return (
            f"Nothing is done yet, but a page of {args.page} may now be given this once, in this task. "
            "Open the page again, and repeat the step with the same text."
        )

    async def hand_over(self, run: Run, party: str, args: ForPage, told: Told) -> None:
        """Note that the browser is told these words. With no party, as on a blank page, no stranger gets them."""
        if party and (why := self.flow.why_hold(run, Exit(party))):
            if not (approved := self.passes.find(run, _terms(party, args))):
                raise MustAsk(why)  # The page or the labels have changed since the gate looked.
            await self.passes.spend(approved)
        if self.flow.could_leak(run, Exit(party)):
            told.hand_over(party)

    def note_links(self, run: Run, url: str, text: str, told: Told) -> None:
        """Remember a page and its links, unless they could spell something private."""
        if (party := party_of(url)) and not told.is_private and not self.flow.trusts(run.soul, party):
            self.flow.note_links(run, links_in(text) | {spelling(url), *_resolved(url, text)})


def party_of(untrusted_url: str) -> str:
    try:
        return hosts.place_of(hosts.parse_url(untrusted_url)).entry
    except ZooError:
        return ""


def _resolved(url: str, snapshot: str) -> Iterator[str]:
    for href in _HREF.findall(snapshot)[:MAX_LINKS]:
        with suppress(ValueError):
            yield spelling(urljoin(url, href))


def _terms(party: str, args: ForPage) -> Json:
    """Give what an approval of a step covers. The ref is left out, since a page that is opened anew has others."""
    return {"page": party, "step": type(args).__name__, "words": args.words}
