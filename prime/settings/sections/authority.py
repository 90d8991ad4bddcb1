"""`[approvals]` and `[helpers]`."""

from pydantic import Field

from prime.settings.base import Section


class ApprovalSettings(Section):
    table = "approvals"

    expire_hours: float = Field(72, gt=0, le=24 * 365)


class HelperSettings(Section):
    table = "helpers"

    max_depth: int = Field(2, ge=0, le=8)
    max_per_run: int = Field(8, ge=0)  # Its helpers' helpers count too.
    max_at_once: int = Field(4, ge=1, le=64)  # In the whole Zoo.
