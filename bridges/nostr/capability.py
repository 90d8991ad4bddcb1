"""Lets a soul publish on Nostr under its own key. The grant lists the kinds of event that it may publish."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Protocol

from pydantic import AfterValidator, Field

from bridges.declare import Arguments, Call, Capability, Exit, Method, Verdict, tool
from bridges.files.scope import mode_of
from bridges.nostr.api import Receipt
from bridges.run import Run
from identities.nostr import nip19
from identities.nostr.dm import CHAT, OLD_DM
from zoolib.errors import Denied, ZooError
from zoolib.validation import in_validator

PROFILE, NOTE, APP_DATA = 0, 1, 30078
KINDS = {PROFILE: "profile", NOTE: "note", OLD_DM: "DM by NIP-04", CHAT: "DM by NIP-17", APP_DATA: "app data"}
DM_KINDS = (OLD_DM, CHAT)
MAX_TEXT = 16_000
SIGNAL_SOURCE = "signal:"  # And the id of the signal.


class EventPublisher(Protocol):
    async def post(self, run: Run, kind: int, text: str, topic: str) -> Receipt:
        """Sign an event, and return once it is in the outbox on the disk."""

    def verdict(self, event_ids: Sequence[str]) -> Verdict: ...


class Provenance(Protocol):
    def marked_page(self, page: str) -> str:
        """Give the body of a wiki page, and fail unless it is marked for publishing."""

    def note_reading(self, run: Run, page: str) -> None:
        """Give a run the labels of a page that it names as a source."""

    def provenance(self, soul: str, post: "Post") -> str: ...


class ProfilePublisher(Protocol):
    async def publish_first(self, author: str, about: str) -> Receipt:
        """Publish a first profile. Fails if the author's key has one."""


class DirectMessages(Protocol):
    async def send_for(self, run: Run, receiver: str, text: str, kinds: Sequence[int]) -> Receipt: ...

    def verdict(self, dm: str) -> Verdict: ...


def _check_kind(kind: int) -> int:
    if kind not in KINDS:
        raise ValueError(f"a soul can publish these kinds: {', '.join(f'{k} ({v})' for k, v in KINDS.items())}")
    return kind


def as_npub(text: str) -> str:
    with in_validator():
        return nip19.npub(nip19.parse_public(text))


Text = Annotated[str, Field(min_length=1, max_length=MAX_TEXT, pattern=r"\S")]
Topic = Annotated[str, Field(max_length=64, pattern=r"^[\w.:/-]+$")]  # A counted \w is slow to compile.


class Post(Arguments):
    text: Text
    kind: int = Field(NOTE, description="1 is a public note, 30078 is app data, and 0 is your first profile")
    topic: Topic = Field("activity", description="For app data: it replaces the last of this topic")
    source: str = Field(
        "",
        max_length=1024,
        pattern=f"^(wiki/.+|{SIGNAL_SOURCE}.+)?$",
        exclude_if=lambda source: not source,
        description="The wiki page that the post tells of, if it is marked `publish: true`",
    )


class Direct(Arguments):
    to: Annotated[str, AfterValidator(as_npub)] = Field(description="An npub")
    text: Text


class Publish(Capability):
    key = "publish"
    scope = list[Annotated[int, AfterValidator(_check_kind)]]
    default: ClassVar[Any] = []
    idempotent = ("nostr_publish",)

    def __init__(
        self, nostr: EventPublisher, profiles: ProfilePublisher, dms: DirectMessages, sources: Provenance
    ) -> None:
        self._sources = sources
        self._nostr, self._profiles, self._dms = nostr, profiles, dms

    def offers(self, scope: list[int]) -> dict[str, Method]:
        names = {"nostr_dm" if kind in DM_KINDS else "nostr_publish" for kind in scope}
        return {name: method for name, method in self.methods().items() if name in names}

    def permit(self, call: Call, method: str, args: Post | Direct) -> None:
        if isinstance(args, Post) and (args.kind not in call.scope or args.kind in DM_KINDS):
            held = ", ".join(str(kind) for kind in call.scope if kind not in DM_KINDS)
            raise Denied(f"{call.run.soul} may not publish kind {args.kind}; it may publish {held}")
        if isinstance(args, Post) and args.source.startswith("wiki/"):
            if not mode_of(call.scope_of("files") or {}, args.source):
                raise ZooError(f"{call.run.holder} may not read {args.source}, so it cannot be the source of a post")
            self._sources.note_reading(call.run, args.source)
            self._sources.marked_page(args.source)

    def way_out(self, call: Call, method: str, args: Post | Direct) -> Exit:
        return Exit("nostr", answers=False)

    def provenance(self, run: Run, method: str, args: Post | Direct) -> str:
        return self._sources.provenance(run.soul, args) if isinstance(args, Post) else ""

    def verdict(self, method: str, result: Receipt) -> Verdict:
        if method == "nostr_dm":
            return self._dms.verdict(result["dm"])
        return self._nostr.verdict([result["id"]])

    @tool
    async def nostr_publish(self, call: Call, args: Post) -> Receipt:
        """Publish on Nostr, in public and for good, under your own key."""
        if args.kind == PROFILE:
            return await self._profiles.publish_first(call.run.soul, args.text)
        return await self._nostr.post(call.run, args.kind, args.text, args.topic)

    @tool
    async def nostr_dm(self, call: Call, args: Direct) -> Receipt:
        """Send an encrypted Nostr message under your own key. No answer will reach you."""
        kinds = [kind for kind in DM_KINDS if kind in call.scope]
        return await self._dms.send_for(call.run, nip19.parse_public(args.to), args.text, kinds)
