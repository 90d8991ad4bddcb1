"""The `trusted` grant names the parties that are neither strangers to a soul nor a leak. It gives no access."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator

from bridges.declare import Capability
from bridges.host import hosts

_NAMED = re.compile(
    r"@[\w-]+|(mcp|object|export):[\w.-]*[a-z][\w.-]*|nostr|fediverse|kapnet|local|lessons"
)  # What is no host.


def _party(written: str) -> str:
    party = written.strip().lower()
    return party if _NAMED.fullmatch(party) else str(hosts.parse_entry(party))


class Trusted(Capability):
    key = "trusted"
    scope = list[Annotated[str, AfterValidator(_party)]]
    default: ClassVar[Any] = []
    example = '["git.example.org", "@beta", "mcp:notes"]'

    @classmethod
    def narrows(cls, scope: list[str], within: list[str]) -> bool:
        return all(is_trusted(within, party) for party in scope)


def is_trusted(trusted: Iterable[str], party: str) -> bool:
    """Whether a list covers a party. A wildcard covers only hosts."""
    if _NAMED.fullmatch(party):
        return party in trusted
    with suppress(ValueError):
        return hosts.covers((entry for entry in trusted if not _NAMED.fullmatch(entry)), hosts.parse_entry(party))
    return False
