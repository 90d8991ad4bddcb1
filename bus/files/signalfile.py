"""Reads a signal file as people and scripts really write it."""

import math
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from bus.signal import BROADCAST, LOCAL, Signal, check_content
from zoolib.errors import ZooError
from zoolib.text import decode, one_line, parse_json

MAX_FILE_BYTES = 512 * 1024
_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:-]{0,127}")
# With no "data", the other fields are the data: the file is removed, and they would go with it.
_FIELDS = ("signal", "from", "to", "timestamp", "id", "thread", "hops", "verified", "event")
# As from `date +%Y%m%d%H%M%S`. Taken for Unix time, it would lie in the 1970s or after 2600.
_DIGITS_OF_A_DATE = re.compile(r"(20\d\d[01]\d[0-3]\d)(\d{4}|\d{6})?")
_LATEST = 10**11  # As seconds this is the year 5138, so anything larger is a finer unit.


class Unfinished(ZooError):
    """The file may be the first part of a good one."""


def parse_signal_file(untrusted: bytes, *, inbox: str | None, default_id: str, now: float) -> Signal:
    """Parse a dropped file. `inbox` names the soul in whose folder the file lies."""
    try:
        found = parse_json(decode(untrusted))
    except ZooError as error:
        raise Unfinished(str(error)) from None
    if not isinstance(found, dict):
        raise ZooError('a signal file holds one object, such as {"signal": "alert", "data": {"text": "…"}}')
    fields: dict[str, Any] = {}
    for key, value in found.items():
        if value is not None and fields.setdefault(key.strip().lower(), value) != value:
            raise ZooError(f'the field "{one_line(key, 40)}" comes in two spellings; keep one')
    if "signal" not in fields:
        raise ZooError('the field "signal" is missing; it names the type, such as "request"')

    type = _word(fields, "signal", "").lower().replace("-", "_")
    to = inbox or _word(fields, "to", BROADCAST).lower()
    data = fields.get("data", {key: value for key, value in fields.items() if key not in _FIELDS})
    check_content(type, to, data)
    return Signal(
        id=_identifier(fields, "id", default_id),
        type=type,
        sender=one_line(_word(fields, "from", LOCAL), 64).lower(),
        to=to,
        timestamp=_seconds(fields.get("timestamp", now)),
        data=data,
    )


def _word(fields: Mapping[str, object], name: str, default: str) -> str:
    value = fields.get(name, default)
    if not isinstance(value, str):
        raise ZooError(f'the field "{name}" must be a string')
    return value.strip() or default


def _identifier(fields: Mapping[str, object], name: str, default: str) -> str:
    value = str(fields.get(name, default))
    if not _ID.fullmatch(value):
        raise ZooError(f'the field "{name}" may have up to 128 letters, digits and _ . : -; or leave it out')
    return value


def _seconds(value: object) -> int:
    """Read Unix time in seconds or a finer unit, or ISO 8601. A time with no zone is local."""
    try:
        if date := _DIGITS_OF_A_DATE.fullmatch(str(value)):
            value = f"{date[1]}T{date[2] or '00'}"
        if isinstance(value, str) and not re.fullmatch(r"\s*\d{9,19}(\.\d*)?\s*", value):
            value = datetime.fromisoformat(re.sub(" ?(UTC|GMT)$", "Z", value.strip().upper())).timestamp()
        if isinstance(value, bool) or not isinstance(value, int | float | str):
            raise ValueError
        seconds = float(value)
        if seconds < 0 or not math.isfinite(seconds):
            raise ValueError
    except (ValueError, OverflowError):
        shown = one_line(str(value), 40)
        raise ZooError(f"the timestamp {shown!r} is neither Unix time nor like 2026-01-31T12:00:00Z") from None
    while seconds >= _LATEST:
        seconds /= 1000
    return int(seconds)
