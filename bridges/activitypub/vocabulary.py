"""The shapes of the documents that the Zoo serves and sends, with the keys that the standards give them."""

from typing import NotRequired, TypedDict


class Link(TypedDict):
    rel: str
    type: str
    href: str


class WebFinger(TypedDict):
    subject: str
    aliases: list[str]
    links: list[Link]


class Object(TypedDict):
    id: str
    type: str


class PropertyValue(TypedDict):
    type: str
    name: str
    value: str


class PublicKey(TypedDict):
    id: str
    owner: str
    publicKeyPem: str


class Profile(Object):
    preferredUsername: str
    name: str
    summary: str
    inbox: str
    outbox: str
    followers: str
    attachment: list[PropertyValue]
    publicKey: PublicKey


class Audience(TypedDict, total=False):
    to: list[str]
    cc: list[str]


class Mention(TypedDict):
    type: str
    href: str


class Tally(TypedDict):
    type: str
    totalItems: int


class Option(TypedDict):
    type: str
    name: str
    replies: Tally


class Note(Object, Audience, total=False):
    """A Note, a Question, or a Tombstone, which has only its id and type."""

    attributedTo: str
    content: str
    published: str
    inReplyTo: str | None
    tag: list[Mention]
    oneOf: list[Option]
    endTime: str
    votersCount: int
    closed: str
    trajectory: object


class Activity(Object, Audience):
    actor: str
    object: "Note | Activity | str"


class Collection(Object):
    totalItems: int
    first: NotRequired[str]


class CollectionPage(Object):
    partOf: str
    orderedItems: list[Activity]
    next: NotRequired[str]
