"""The `[changes]` table of zoo.toml."""

from pydantic import Field

from bridges.host.table import Table


class ChangeSettings(Table):
    max_mb: int = Field(4096, ge=1, le=1 << 30)
