"""`[morning]`: the daily message that sums the fleet up."""

from pydantic import field_validator

from bridges.gateway.platforms import PLATFORMS
from bridges.host.delivery import INBOX, NOSTR
from bridges.host.schedule import Schedule
from bridges.host.table import Table
from zoolib.errors import suggestion

NEVER, PAIRED = "never", "paired"


class Morning(Table):
    at: str = "08:00"
    deliver: str = PAIRED

    @field_validator("at", mode="before")
    @classmethod
    def _check_time(cls, written: object) -> str:
        """Take TOML's own time of day too, which has seconds."""
        text = str(written).strip().lower()
        if text in (NEVER, "off", "false"):
            return NEVER
        text = text.rpartition(":")[0] if text.count(":") == 2 else text
        try:
            Schedule.parse(f"daily {text}")
        except ValueError:
            raise ValueError(f'{text[:80]!r} is no time of day; write one like "07:30", or "{NEVER}"') from None
        return text

    @field_validator("deliver")
    @classmethod
    def _check_place(cls, place: str) -> str:
        if place not in (places := [PAIRED, INBOX, *PLATFORMS, NOSTR]):
            raise ValueError(f"there is no {place!r}. {suggestion(place, places)}")
        return place
