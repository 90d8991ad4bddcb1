"""The control methods of this bridge, which the command line calls."""

from typing import Any, Protocol

from bridges.host.control import ControlApi
from bridges.host.messages import Json


class ExportApi(ControlApi, Protocol):
    async def export(
        self,
        name: str,
        cap: str,
        value: Any = True,
        seconds: float | None = None,
        uses: int | None = None,
        rate: str | None = None,
        methods: list[str] | None = None,
        source: str | None = None,
    ) -> Json: ...

    async def exports(self) -> list[Json]: ...
