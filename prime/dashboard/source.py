"""What the web app needs of a Zoo, running or not."""

from collections.abc import Callable
from typing import Any, Protocol

from bridges.host.messages import Json
from bridges.host.paths import Roots
from bridges.host.status import Status
from prime.dashboard.access import Token
from prime.dashboard.failures import Failure
from prime.settings.schema import Settings

PATIENCE_SECONDS = 2  # How long a page waits for a change before it is answered anyway.


class Source(Protocol):
    @property
    def token(self) -> Token: ...

    @property
    def roots(self) -> Roots: ...

    @property
    def settings(self) -> Callable[[], Settings]: ...

    def status(self) -> Status: ...

    def failures(self) -> list[Failure]: ...

    async def changed(self, seen: int) -> int:
        """Give the state's version, once it is no longer `seen` or `PATIENCE_SECONDS` have passed."""

    async def call(self, method: str, params: Json) -> Any:
        """Call a control method as the operator."""
