"""The `[approvals]` table of zoo.toml."""

from pydantic import Field

from bridges.host.table import Table


class ApprovalSettings(Table):
    expire_hours: float = Field(72, gt=0, le=24 * 365)
