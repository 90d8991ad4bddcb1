"""The `activitypub` capability. Whatever leaves the Zoo through it waits for the operator first."""

from typing import Annotated, Protocol, TypedDict

from pydantic import Field, field_validator

from bridges.activitypub.api import PostSummary
from bridges.declare import Arguments, Call, Capability, Exit, Verdict, remote, tool
from bridges.run import Run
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


class Published(TypedDict):
    status: str
    id: str


class Standing(TypedDict):
    followers: int
    latest: list[PostSummary]


class Actors(Protocol):
    """What the capability needs of the fediverse service."""

    def require_actor(self, soul: str) -> None:
        """Raise `Denied` unless the soul is an actor."""

    def asked_in_public(self, soul: str, note: str) -> bool:
        """Say whether a note was public. Raises `Denied` unless its author may still ask this soul."""

    async def publish(self, run: Run, content: Post) -> Published:
        """Publish a post, and return once it and its deliveries are on the disk."""

    def verdict(self, post: str) -> Verdict:
        """Say how far the delivery of a post has come."""

    def standing(self, soul: str) -> Standing:
        """Give the number of a soul's followers, and its latest posts."""


class ActivityPub(Capability):
    key = "activitypub"
    always_ask = ("fediverse_post", "fediverse_poll", "fediverse_reply")

    def __init__(self, actors: Actors) -> None:
        self._actors = actors

    def permit(self, call: Call, method: str, args: Arguments) -> None:
        self._actors.require_actor(call.run.soul)
        if isinstance(args, Reply):
            was_public = self._actors.asked_in_public(call.run.soul, args.note)
            if args.public and not was_public:
                raise Denied("that question was private, so its answer may not be public")

    def way_out(self, call: Call, method: str, args: Arguments) -> Exit:
        is_read = method not in self.always_ask
        return Exit("fediverse", answers=is_read, takes_anything=is_read)

    def verdict(self, method: str, result: Published) -> Verdict:
        return self._actors.verdict(result["id"]) if method in self.always_ask else Verdict("done")

    @tool
    async def fediverse_post(self, call: Call, args: Post) -> Published:
        """Post in public on the fediverse, as yourself."""
        return await self._actors.publish(call.run, args)

    @tool
    async def fediverse_poll(self, call: Call, args: Poll) -> Published:
        """Put a question to the fediverse, in public. Each voter picks one choice."""
        return await self._actors.publish(call.run, args)

    @remote
    async def fediverse_reply(self, call: Call, args: Reply) -> Published:
        """Answer a note. Prime calls this for the soul, with the reply of the run that the note started."""
        return await self._actors.publish(call.run, args)

    @tool
    async def fediverse_standing(self, call: Call, args: Arguments) -> Standing:
        """How many followers you have, and your latest public posts, with the votes of each poll."""
        return self._actors.standing(call.run.soul)
