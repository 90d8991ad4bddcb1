"""`[peers.NAME]`: other Zoos, the way to each, and what each may do here."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from bridges.host.table import Table
from bridges.nostr.settings import Npub
from bus.signal import NAME
from identities.nostr import nip19
from zoolib.errors import UsageError, suggestion

Route = Literal["nostr", "qrexec", "kapnet"]


class PeerCaps(Table):
    ask: list[Annotated[str, AfterValidator(str.lower)]] = []
    kapnet: bool = False


class Peer(Table):
    npub: Npub
    qube: str = Field("", pattern=r"^([A-Za-z][A-Za-z0-9_.-]{0,30})?$")
    via: Route | None = None
    caps: PeerCaps = PeerCaps()

    @property
    def public(self) -> str:
        return nip19.parse_public(self.npub)

    @property
    def route(self) -> Route:
        return self.via or ("qrexec" if self.qube else "nostr")

    @model_validator(mode="after")
    def _check_route(self) -> Self:
        if self.route == "qrexec" and not self.qube:
            raise ValueError("a link by qrexec needs `qube`, the name of the peer's qube")
        if self.route == "kapnet" and not self.caps.kapnet:
            raise ValueError("a link by Kapnet needs a shared braid; set caps.kapnet = true")
        return self


class PeerSettings(Table):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Peer] = Field(init=False)

    @property
    def by_name(self) -> dict[str, Peer]:
        return self.__pydantic_extra__

    def npubs_by_nostr(self) -> list[str]:
        return [peer.npub for peer in self.by_name.values() if peer.route == "nostr"]

    def named(self, given: str) -> str:
        if (name := given.strip().lower()) not in self.by_name:
            hint = suggestion(name[:40], self.by_name) if self.by_name else "`zoo peers add` pairs with one."
            raise UsageError(f"there is no peer named {given[:40]!r}. {hint}")
        return name

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: object) -> object:
        """Check only the form of the keys, which here are the operator's own names for the peers."""
        if isinstance(given, dict):
            for name in given:
                if not NAME.fullmatch(name):
                    advice = "use up to 32 small letters, digits, _ and -"
                    raise ValueError(f"{name[:40]!r} is no name for a peer; {advice}")
        return given

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        names: dict[str, str] = {}
        for name, peer in self.by_name.items():
            if names.setdefault(peer.npub, name) != name:
                raise ValueError(f"{names[peer.npub]} and {name} have the same npub; remove one of them")
        return self
