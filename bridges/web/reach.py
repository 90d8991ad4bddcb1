"""What `web` and `network` share: their scope, its checks, and the words of a refusal."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator

from bridges.declare import Call, Capability
from bridges.host import fetch, hosts, web_rules
from bridges.host.web_rules import Request
from zoolib.errors import Denied
from zoolib.text import one_line


@dataclass(frozen=True)
class Reach:
    """The entries that one holder has, with the way to add one."""

    scope: Sequence[str]
    holder: str
    fix: str  # The end of a sentence that begins "The operator can allow it", with {} for the entry.
    by_outer_proxy: bool = False  # Whether the operator's proxy variables count. Prime then checks no address.

    @classmethod
    def of(cls, soul: str, cap: str, scope: Sequence[str]) -> "Reach":
        return cls(scope, soul, f"with: zoo grant {soul} {cap} {{}} --add")

    def require(self, request: Request, how: str = "") -> None:
        """Raise `Denied` unless the request is allowed, or may wait for approval."""
        if web_rules.decide(self.scope, request) != "refuse":
            return
        self.require_host(request.place, how)
        raise self.lacking(request, how)

    def require_host(self, place: hosts.Place, how: str = "") -> None:
        if not any(held.covers(place) for held in web_rules.places(self.scope)):
            raise self._refusal(f"{how}{self.holder} may not reach {place.entry}; it holds {self._held}", place.entry)

    def names(self, place: hosts.Place) -> bool:
        """Whether an entry other than `*` covers the place. A grant of any host is no grant of the fleet's secrets."""
        return any(held.host != "*" and held.covers(place) for held in web_rules.places(self.scope))

    def lacking(self, request: Request, how: str = "") -> Denied:
        what = f"{' or '.join(sorted(request.methods))} {request.place.entry}{one_line(request.path or '/…', 200)}"
        return self._refusal(f"{how}{self.holder} may not {what}; it holds {self._held}", web_rules.entry_for(request))

    async def addresses(self, request: Request) -> list[str]:
        """Look the host up, and give those of its addresses that may be dialled."""
        found = await fetch.resolve(request.place.host)
        if allowed := [address for address in found if self.may_dial(request, address)]:
            return allowed
        why = f"{request.place.host} is at {found[0]}, which is no public address, and the grant does not name it"
        raise self._refusal(why, request.at(found[0]).place.entry)

    def may_dial(self, request: Request, address: str) -> bool:
        """Whether the address is public, or has an entry of its own that fits this request."""
        parsed = ip_address(address)
        return hosts.is_public(parsed) or web_rules.decide(self.scope, request.at(str(parsed))) != "refuse"

    @property
    def _held(self) -> str:
        return one_line(", ".join(self.scope), 300) or "no host"

    def _refusal(self, why: str, entry: str) -> Denied:
        return Denied(f"{why}. The operator can allow it {self.fix.format(shlex.quote(entry))}")


Entry = Annotated[str, AfterValidator(lambda written: str(web_rules.parse_rule(written)))]


class HostCapability(Capability):
    """A capability whose scope lists hosts, and the writes that need no approval."""

    scope = list[Entry]
    default: ClassVar[Any] = []
    example = """'["example.org", "POST api.example.org/v1/notes/*"]'"""

    @classmethod
    def narrows(cls, scope: list[str], within: list[str]) -> bool:
        return web_rules.narrows(scope, within)

    def reach(self, call: Call) -> Reach:
        return Reach.of(call.run.soul, self.key, call.scope)

    def why_ask(self, call: Call, request: Request) -> str:
        if web_rules.decide(call.scope, request) == "allow":
            return ""
        return f"It writes to {request.place.entry}, and the grant lacks {web_rules.entry_for(request)!r}."
