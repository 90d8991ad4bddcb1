"""The `[[hooks]]` tables of zoo.toml. A hook's YAML file has the same shape."""

import re
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from bridges.host.table import Table, check_http_url
from zoolib.errors import suggestion

EventName = Literal["session_start", "agent_start", "turn_metrics", "run_end", "alert", "heartbeat"]
VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}", re.ASCII)


def _check_event(name: Any) -> Any:
    if isinstance(name, str) and name not in get_args(EventName):
        raise ValueError(f"there is no event {name[:40]!r}. {suggestion(name[:40], get_args(EventName))}")
    return name


class EventHook(Table):
    name: str = Field("", max_length=80)
    description: str = ""
    enabled: bool = True
    events: list[Annotated[EventName, BeforeValidator(_check_event)]] = Field(min_length=1)
    action: Literal["http_post", "log"] = "http_post"
    url: str = Field("", max_length=2000)
    headers: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,80}$")], str] = {}
    path: str = Field("events.jsonl", pattern=r"^[^\x00]*[^\x00/]$")  # For `log`; relative to the folder of logs.
    timeout_ms: int = Field(3000, ge=1, le=600_000)
    on_failure: Literal["drop"] = "drop"

    @model_validator(mode="after")
    def _check_target(self) -> Self:
        if self.action == "http_post" and not self.url:
            raise ValueError('a hook needs a url, or action = "log"')
        if self.action == "log" and self.url:
            raise ValueError("a hook that logs takes a path, not a url")
        if "${" in VARIABLE.sub("", self.url):
            raise ValueError("write a variable in a url as ${NAME}")
        if self.url and not VARIABLE.search(self.url):
            check_http_url(self.url)
        return self
