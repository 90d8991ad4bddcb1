"""What Prime and the listener say to each other. Prime takes nothing else from it, and trusts none of it further."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from bridges.activitypub.capability import MAX_TEXT
from bridges.host.hosts import MAX_URL_CHARS
from bridges.host.worker_calls import WorkerCall
from bridges.ocapn.limits import Limits
from zoolib.text import visible

MAX_DOCUMENT_BYTES = 256 << 10
MAX_CHOICES, MAX_CHOICE_CHARS = 20, 100  # Of an asker's poll.
MAX_LOOKUPS = 16  # At once. Anyone can cause one.
MAX_NAME_CHARS = 100
LINK_LIMITS = Limits(message_bytes=256 << 10, pending_calls=1024)


def is_id(text: str) -> bool:
    return len(text) <= MAX_URL_CHARS and text.isprintable() and " " not in text


def _check_id(text: str) -> str:
    if not is_id(text):
        raise ValueError("it is no id")
    return text


Id = Annotated[str, AfterValidator(_check_id)]  # Empty for none.
Name = Annotated[str, Field(max_length=MAX_NAME_CHARS)]  # Of a soul or a post.
Line = Annotated[str, Field(max_length=500), AfterValidator(visible)]


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Actor(Message):
    """An actor of another server, whose signature the listener has checked."""

    id: Id
    inbox: Id
    shared_inbox: Id


class Follow(Message):
    kind: Literal["follow"] = "follow"


class Unfollow(Message):
    kind: Literal["unfollow"] = "unfollow"
    follow: Id | None = None  # The activity that is undone, if that is all that is known of it.


class Vote(Message):
    kind: Literal["vote"] = "vote"
    poll: Id
    choice: str = Field(max_length=MAX_CHOICE_CHARS)


class Ask(Message):
    kind: Literal["ask"] = "ask"
    note: Id
    author: Id
    text: Annotated[str, Field(max_length=MAX_TEXT + MAX_CHOICES * (MAX_CHOICE_CHARS + 3)), AfterValidator(visible)]
    is_public: bool


Deed = Follow | Unfollow | Vote | Ask


class Delivered(Message):
    """An activity that has come to a soul's inbox."""

    kind: Literal["delivered"] = "delivered"
    soul: Name
    actor: Actor
    id: Id
    deed: Annotated[Deed, Field(discriminator="kind")] | None  # None for one that is ignored.


class Departed(Message):
    """An actor whose `Delete` has come, and whose own server says that it is gone."""

    kind: Literal["departed"] = "departed"
    soul: Name
    actor: Id


class SoulPage(Message):
    kind: Literal["webfinger", "profile", "followers", "outbox"]
    soul: Name


class OutboxPage(Message):
    kind: Literal["posts"] = "posts"
    soul: Name
    before: int | None = Field(ge=0, lt=10**17)
    reader: Actor | None


class PostPage(Message):
    kind: Literal["post"] = "post"
    id: Name
    as_activity: bool
    reader: Actor | None


class Refusal(Message):
    kind: Literal["refusal"] = "refusal"
    status: Literal[400, 401, 403, 404, 405, 408, 413, 503]
    why: Line = ""  # For the stranger.
    soul: Name = ""
    cause: Line = ""  # For that soul's audit log.


Wish = Delivered | Departed | SoulPage | OutboxPage | PostPage | Refusal


class Visit(Message):
    """What a stranger's request comes to."""

    wish: Wish = Field(discriminator="kind")
    is_head: bool = False


class Lookup(Message):
    visit: int
    soul: Name  # Who signs.
    url: Id


class Answered(Message):
    stream: int
    is_kept: bool  # Whether its body is wanted, for a lookup.


class Finger(Message):
    """What an answer to a WebFinger query says."""

    actor: Id = ""
    moved_to: Id = ""


class Asker(Message):
    soul: Name
    actor: Id


# Prime calls these. A number names a stream: the bytes that come in on one connection of Prime's.
READ_REQUEST = WorkerCall[int, Visit]("read_request", int, Visit)
# Gives the HTTP status, or None if the answer is no HTTP.
READ_ANSWER = WorkerCall[Answered, int | None]("read_answer", Answered, Annotated[int, Field(ge=200, le=999)] | None)
READ_FINGER = WorkerCall[int, Finger]("read_finger", int, Finger)  # Of an answer that was kept.

# The listener calls these.
RECEIVE = WorkerCall[int, str]("receive", int, str)  # Gives a stream's next bytes in Base64, and none at its end.
INVITE_BODY = WorkerCall[int, None]("invite_body", int, None)  # Has "100 Continue" sent.
LOOK_UP = WorkerCall[Lookup, int]("look_up", Lookup, int)  # Has a signed GET sent, and gives its answer's stream.
AUTHOR = WorkerCall[str, str]("author", Name, str)  # Gives the soul that made a post, or nothing.
IS_ASKER = WorkerCall[Asker, bool]("is_asker", Asker, bool)
