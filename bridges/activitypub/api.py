"""The control methods of this bridge, which the command line calls."""

from typing import NotRequired, Protocol, TypedDict

from bridges.host.control import ControlApi


class PostSummary(TypedDict):
    id: str
    text: str
    votes: NotRequired[dict[str, int]]  # By choice, for a poll.


class ActorOverview(TypedDict):
    soul: str
    handle: str
    id: str
    followers: list[str]
    handles: dict[str, str | None]  # The id of each asker and reader that is given as `@name@host`, once found.
    posts: int
    latest: list[PostSummary]
    waiting: int  # Deliveries.
    error: str | None  # What keeps it from serving, posting, delivering or being asked.


class FediverseApi(ControlApi, Protocol):
    async def fediverse_actors(self) -> list[ActorOverview]:
        """Describe each soul that is an actor."""

    async def fediverse_delete(self, id: str) -> None:
        """Delete a post, given by its id or URL, and ask the servers that got it to do the same."""
