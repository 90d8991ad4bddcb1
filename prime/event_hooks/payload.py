"""What a sink receives."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from bridges.host.messages import Json
from prime.settings.hooks import EventName


class HookEvent(BaseModel):
    """One event of the Zoo, as it is posted to a URL or appended to a file."""

    model_config = ConfigDict(defer_build=True)

    schemaVersion: Literal[1] = 1
    id: str = Field(description="The same for every sink that gets this event")
    event: EventName
    timestamp: float = Field(description="Seconds since 1970, in UTC")
    zoo: str = Field(description="The npub of the Zoo's Prime")
    soul: str | None
    data: Json
