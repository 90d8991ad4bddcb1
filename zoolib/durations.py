"""Lengths of time, as people write them."""

import re

from zoolib.errors import UsageError

_UNITS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}
_LONGEST = 3650 * 86400
_SPAN = r"(\d{1,9}(?:\.\d{1,9})?) ?(w(?:eeks?)?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)"


def parse_duration(text: str) -> float:
    """Parse the likes of `90s`, `1h30m` and `2 days` into seconds."""
    spelled = " ".join(text.lower().split())
    if re.fullmatch(f"(?:{_SPAN} ?)+", spelled):
        seconds = sum(float(number) * _UNITS[unit[0]] for number, unit in re.findall(_SPAN, spelled))
        if 0 < seconds <= _LONGEST:
            return seconds
    raise UsageError(f"{text[:40]!r} is no length of time up to ten years; write one like 90s, 15m, 1h30m or 2d")


def spell_duration(seconds: float) -> str:
    unit = next((unit for unit, size in _UNITS.items() if seconds % size == 0), "s")
    return f"{seconds / _UNITS[unit]:g}{unit}"
