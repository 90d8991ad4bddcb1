"""The control methods of this bridge, which the command line calls."""

from typing import Protocol

from bridges.host.authority import ShownGrant
from bridges.host.control import ControlApi


class ShownExport(ShownGrant):
    name: str
    sturdyrefs: dict[str, str]  # By transport: `unix`, and `websocket` if that is configured.


class ExportApi(ControlApi, Protocol):
    async def export(
        self,
        name: str,
        cap: str,
        value: object = True,
        seconds: float | None = None,
        uses: int | None = None,
        rate: str | None = None,
        methods: list[str] | None = None,
        source: str | None = None,
    ) -> ShownExport:
        """Make a grant that is held as a sturdyref. With `source` it is derived from that soul's."""

    async def exports(self) -> list[ShownExport]:
        """List the live exports."""
