"""The `[dashboard]` table of zoo.toml."""

from pydantic import Field

from bridges.host.table import Table


class DashboardSettings(Table):
    port: int = Field(0, ge=0, le=65535)  # On loopback. 0 takes a free one, and keeps it while it can.
