"""Publishing on Nostr under a soul's own key. The grant lists the kinds of event that the holder may publish."""

from typing import Annotated, Any, ClassVar, Protocol

from pydantic import AfterValidator, Field

from bridges.declare import Arguments, Call, Capability, Run, tool
from identities.errors import Denied
from identities.secrets import Mask

NOTE, APP_DATA = 1, 30078
KINDS = {NOTE: "notes", APP_DATA: "app data"}
MAX_TEXT = 16_000


class Publisher(Protocol):
    async def post(self, run: Run, kind: int, text: str, topic: str) -> dict[str, str]:
        """Sign an event, and return once it is in the outbox on the disk."""


def _check_kind(kind: int) -> int:
    if kind not in KINDS:
        raise ValueError(f"a soul can publish these kinds: {', '.join(f'{k} ({v})' for k, v in KINDS.items())}")
    return kind


class Post(Arguments):
    text: str = Field(min_length=1, max_length=MAX_TEXT, pattern=r"\S")
    kind: int = Field(NOTE, description="1 is a public note, and 30078 is app data")
    topic: str = Field(
        "activity", pattern=r"^[\w.:/-]{1,64}$", description="For app data: it replaces the last of this topic"
    )


class Publish(Capability):
    key = "publish"
    scope = list[Annotated[int, AfterValidator(_check_kind)]]
    default: ClassVar[Any] = []

    def __init__(self, publisher: Publisher, mask: Mask) -> None:
        self._publisher, self._mask = publisher, mask

    def permit(self, call: Call, method: str, args: Post) -> None:
        if args.kind not in call.scope:
            held = ", ".join(map(str, call.scope))
            raise Denied(f"{call.run.soul} may not publish kind {args.kind}; it may publish {held}")
        if any(self._mask(text) != text for text in (args.text, args.topic)):
            raise Denied("a post may not hold a key or a secret")

    @tool
    async def nostr_publish(self, call: Call, args: Post) -> dict[str, str]:
        """Publish on Nostr, in public and for good, under your own key."""
        return await self._publisher.post(call.run, args.kind, args.text, args.topic)
