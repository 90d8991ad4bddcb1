"""Moments on the wall clock, as a person, a model or a program reads them."""

from datetime import UTC, datetime, tzinfo


def spell_time(moment: float, zone: tzinfo) -> str:
    """Spell a moment like `Tuesday 2027-01-05 09:00 Europe/Berlin (UTC+01:00)`."""
    local = datetime.fromtimestamp(moment, zone)
    name, offset = getattr(zone, "key", None) or local.tzname(), f"{local:%z}"
    return f"{local:%A %Y-%m-%d %H:%M} {name}" + ("" if name == "UTC" else f" (UTC{offset[:3]}:{offset[3:5]})")


def utc_stamp(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%dT%H:%M:%SZ}"
