"""`[dashboard]`"""

from pydantic import Field

from prime.settings.base import Section


class DashboardSettings(Section):
    table = "dashboard"

    port: int = Field(0, ge=0, le=65535)  # On loopback. 0 takes a free one, and keeps it while it can.
