"""Declares `[helpers]`: how many helpers may run, and how deep they may nest."""

from pydantic import Field

from bridges.host.table import Table


class HelperSettings(Table):
    max_depth: int = Field(2, ge=0, le=8)
    max_per_run: int = Field(8, ge=0)  # Its helpers' helpers count too.
    max_at_once: int = Field(4, ge=1, le=64)  # In the whole Zoo.
