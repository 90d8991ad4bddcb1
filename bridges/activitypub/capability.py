"""The `activitypub` capability. Whatever leaves the Zoo through it waits for the operator first."""

from typing import Annotated, Any, Protocol

from pydantic import Field, field_validator

from bridges.declare import Arguments, Call, Capability, Run, Verdict, remote, tool
from zoolib.errors import Denied

MAX_TEXT = 5000


class Post(Arguments):
    text: str = Field(min_length=1, max_length=MAX_TEXT, pattern=r"\S", description="Plain text")


class Poll(Post):
    choices: list[Annotated[str, Field(max_length=100, pattern=r"\S")]] = Field(min_length=2, max_length=10)
    hours: float = Field(24, gt=0, le=24 * 30, description="How long votes are counted")

    @field_validator("choices")
    @classmethod
    def _distinct(cls, choices: list[str]) -> list[str]:
        if len(set(choices)) < len(choices):
            raise ValueError("two choices are the same")
        return choices


class Reply(Post):
    note: str = Field(max_length=2048, description="The id of the note that asked")
    public: bool = Field(False, description="Otherwise only the asker can read it")


class Actors(Protocol):
    def require_actor(self, soul: str) -> None: ...

    def asked_in_public(self, soul: str, note: str) -> bool:
        """Raises `Denied` unless an actor who may still ask this soul sent it that note."""

    async def publish(self, run: Run, content: Post) -> dict[str, str]:
        """Returns once the post and its deliveries are on the disk."""

    def verdict(self, post: str) -> Verdict: ...

    def standing(self, soul: str) -> dict[str, Any]: ...


class ActivityPub(Capability):
    key = "activitypub"
    always_ask = ("fediverse_post", "fediverse_poll", "fediverse_reply")

    def __init__(self, actors: Actors) -> None:
        self._actors = actors

    def permit(self, call: Call, method: str, args: Arguments) -> None:
        self._actors.require_actor(call.run.soul)
        if isinstance(args, Reply) and args.public > self._actors.asked_in_public(call.run.soul, args.note):
            raise Denied("that question was private, so its answer may not be public")

    def verdict(self, method: str, result: dict[str, Any]) -> Verdict:
        return self._actors.verdict(result["id"]) if method in self.always_ask else Verdict("done")

    @tool
    async def fediverse_post(self, call: Call, args: Post) -> dict[str, str]:
        """Post in public on the fediverse, as yourself."""
        return await self._actors.publish(call.run, args)

    @tool
    async def fediverse_poll(self, call: Call, args: Poll) -> dict[str, str]:
        """Put a question to the fediverse, in public. Each voter picks one choice."""
        return await self._actors.publish(call.run, args)

    @remote
    async def fediverse_reply(self, call: Call, args: Reply) -> dict[str, str]:
        """Answer a note. Prime calls this for the soul, with the reply of the run that the note started."""
        return await self._actors.publish(call.run, args)

    @tool
    async def fediverse_standing(self, call: Call, args: Arguments) -> dict[str, Any]:
        """How many followers you have, and your latest public posts, with the votes of each poll."""
        return self._actors.standing(call.run.soul)
