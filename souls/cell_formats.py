"""Shows a spreadsheet's number as its cell does, where the format gives it a meaning: a date, a time or a share."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from xml.etree.ElementTree import fromstring
from zipfile import ZipFile

_DATES = (*range(14, 18), 22, *range(27, 37), *range(50, 59))
_BUILT_IN = {"9": "%", "10": "%", "47": "mm:ss.0"} | dict.fromkeys(map(str, _DATES), "d")
_BUILT_IN |= dict.fromkeys(("18", "19", "20", "21", "45", "46"), "h")
_LITERAL = re.compile(r'"[^"]*"|\[(?![hms]+\])[^\[\]]*\]|[\\_*].')  # Also colours, locales and padding.


def cell_formats(package: ZipFile) -> dict[str, str]:
    """Give the format of each style, by its number, without the text that it only prints."""
    if "xl/styles.xml" not in package.namelist():
        return {}
    styles, codes = fromstring(package.read("xl/styles.xml")), dict(_BUILT_IN)
    for own in styles.iterfind("{*}numFmts/{*}numFmt"):
        codes[own.get("numFmtId", "")] = _LITERAL.sub("", own.get("formatCode", "")[:300].lower())
    used = styles.iterfind("{*}cellXfs/{*}xf")
    return {str(number): codes.get(style.get("numFmtId", ""), "") for number, style in enumerate(used)}


def shown_number(text: str, code: str, is_1904: bool) -> str:
    """Show a stored number. It is rounded only to the 15 digits that Excel shows."""
    with suppress(ValueError, OverflowError):
        number = float(text)
        if re.search(r"[\[hs]", code) and not re.search("[dy]", code) and number >= 0:  # A time, or a length of time.
            minutes, milliseconds = divmod(round(number * 86400, 3 if "s.0" in code else 0) * 1000, 60_000)
            seconds = f"{milliseconds / 1000:06.3f}".removesuffix(".000")
            return f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds}"
        if re.search("[dy]|mm", code) and number >= 0:
            epoch = datetime.fromisoformat("1904-01-01" if is_1904 else "1899-12-30")
            when = str(epoch + timedelta(seconds=round(number * 86400)))
            return when[11:] if number < 1 else when.removesuffix(" 00:00:00")
        if "%" in code:
            return f"{number * 100:.15g}%"
        if text.isdigit():
            return text.zfill(len(code)) if set(code) == {"0"} else text  # As for a postal code.
        return f"{number:.15g}"
    return text
