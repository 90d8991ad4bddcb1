"""The `chat` capability lets the holder of a sturdyref, such as the browser's vat, talk with a soul."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Protocol

from pydantic import AfterValidator, Field

from bridges.declare import Arguments, Call, Capability, remote
from bridges.exports.store import PREFIX
from zoolib.errors import Denied


class Chats(Protocol):
    async def chat(self, holder: str, soul: str, conversation: str, text: str, emit: Callable[[str], None]) -> str:
        """Ask a soul, and return its reply. A conversation is private to its holder."""


class Say(Arguments):
    soul: str = Field(max_length=32)
    text: str = Field(min_length=1, max_length=16_000, repr=False)
    conversation: str = Field("", max_length=64, description="Any name. The soul remembers what was said under it.")


class Chat(Capability):
    key = "chat"
    scope = list[Annotated[str, AfterValidator(str.lower)]]
    default: ClassVar[Any] = []
    example = """'["sage"]'"""

    def __init__(self, chats: Chats) -> None:
        self._chats = chats

    def permit(self, call: Call, method: str, args: Say) -> None:
        if not call.run.holder.startswith(PREFIX):
            raise Denied("chat is for exports, because a run never waits for another soul; a soul uses ask")
        if args.soul not in call.scope:
            raise Denied(f"{call.run.holder} may chat only with {', '.join(call.scope)}")

    @remote
    async def chat_send(self, call: Call, args: Say) -> str:
        """Say something to a soul and wait for its reply, which is also streamed as it grows."""
        return await self._chats.chat(call.run.holder, args.soul, args.conversation, args.text, call.emit)
