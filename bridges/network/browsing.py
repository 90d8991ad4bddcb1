"""Judges a browser's requests by what the browser has been told, and not by all that its soul has read.

So a page loads its parts and follows its links unasked, for as long as nothing private can have reached the browser.
"""

from dataclasses import dataclass, replace

from bridges.declare import Exit
from bridges.network.capability import Described
from bridges.network.policies import GrantPolicy, Send
from bridges.run import Run, Seen
from zoolib.errors import Denied


@dataclass
class Told:
    """Whether a browser, with its cookies, may hold private data."""

    is_private: bool = False
    meant_for: str = ""  # The party that the data was allowed to reach.

    def hand_over(self, party: str) -> None:
        self.is_private, self.meant_for = True, party

    def must_keep_from(self, party: str) -> bool:
        return self.is_private and party != self.meant_for


@dataclass(eq=False)
class BrowserPolicy(GrantPolicy):
    told: Told

    async def carry(self, described: Described, send: Send) -> None:
        party, flow = described.request.place.entry, self.gate.flow
        if flow.trusts(self.run.soul, party) and flow.could_leak(self.run, Exit(party)):
            self.told.is_private = True  # The soul may have left a link there that spells what it knows.
        await super().carry(described, send)

    def _sender(self, party: str) -> Run:
        return self.run if self.told.must_keep_from(party) else replace(self.run, seen=Seen(keep=self.run.seen.add))

    def _refuse_unasked(self, described: Described, why: str) -> None:
        """Refuse a read that could leak, so that no tracker or font is put to the operator."""
        party = described.request.place.entry
        raise Denied(
            f"nothing was loaded from {party}, since this browser may hold private data that is not meant for it. "
            "For a page there, use browser_navigate, which starts afresh"
        )
