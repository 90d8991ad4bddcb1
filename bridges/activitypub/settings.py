"""`[activitypub]` and `[activitypub.actors.SOUL]`."""

import re
from ipaddress import ip_address
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from bridges.host.hosts import parse_entry, parse_url
from bridges.host.table import HttpUrl, Table, check_http_url
from zoolib.validation import in_validator

SECRET_PREFIX = "activitypub "  # And a soul's name, for its signing key.
_HANDLE = re.compile(r"(?:@|acct:)?([\w.~-]{1,100})@([^\s@/?#]{1,260})")


def _as_origin(written: str) -> str:
    with in_validator():
        url = parse_url(written)
    if url.raw_path != b"/":
        raise ValueError('it may have no path; write it like "https://zoo.example.org"')
    return f"{url.scheme}://{url.netloc.decode()}"


def _check_address(written: str) -> str:
    try:
        parts = urlsplit(f"//{written}")
        if ip_address(parts.hostname or "") and parts.port and parts.netloc == written:
            return written
    except ValueError:
        pass
    raise ValueError('expected an IP address and a fixed port, such as "127.0.0.1:8790"')


def is_handle(written: str) -> bool:
    return written.startswith("@")


def _as_account(written: str) -> str:
    """Check the id of an actor, or spell its handle as `@name@host`."""
    if "://" in written:
        return check_http_url(written)
    if not (found := _HANDLE.fullmatch(written.strip())):
        raise ValueError('expected a handle such as "@me@social.example", or the URL that is an actor\'s id')
    with in_validator():
        return f"@{found[1]}@{parse_url(f'https://{found[2]}').netloc.decode()}"


Account = Annotated[str, AfterValidator(_as_account)]


class ActorSettings(Table):
    summary: str = Field("", max_length=500)
    askers: list[Account] = []  # Those whose notes reach the soul.
    readers: list[Account] = []  # Those who get the trajectory behind each post.


class ActivityPubSettings(Table):
    url: Annotated[str, AfterValidator(lambda written: written and _as_origin(written))] = ""  # Empty for off.
    listen: Annotated[str, AfterValidator(_check_address)] = "127.0.0.1:8790"
    hosts: list[Annotated[str, AfterValidator(lambda written: str(parse_entry(written)))]] = ["*"]
    blocked: list[HttpUrl] = []  # Actors, or whole servers as "https://host/".
    questions_per_hour: int = Field(20, ge=1)  # From each asker.
    actors: dict[str, ActorSettings] = {}

    @property
    def address(self) -> tuple[str, int]:
        parts = urlsplit(f"//{self.listen}")
        return parts.hostname or "", parts.port or 0

    @property
    def handles(self) -> set[str]:
        return {each for actor in self.actors.values() for each in (*actor.askers, *actor.readers) if is_handle(each)}

    def actor(self, soul: str) -> ActorSettings:
        """Give a soul's table. A soul that is no actor has no askers and no readers."""
        return self.actors.get(soul) or ActorSettings()

    def blocks(self, id: str) -> bool:
        return any(f"{id.lower()}/".startswith(f"{entry.lower().rstrip('/')}/") for entry in self.blocked)

    @model_validator(mode="after")
    def _check_url(self) -> Self:
        if self.actors and not self.url:
            raise ValueError('actors need a public address; set activitypub.url, like "https://zoo.example.org"')
        return self
