"""Reads the two markers that a reply may hold, as in Hermes: `[SILENT]`, and `MEDIA:` before the path of a file."""

import re
from collections.abc import Callable

JOB_GUIDANCE = (
    "(This is a scheduled job. Your final reply is delivered to the operator, so do not also send it as a message. "
    "If there is nothing to report, reply with exactly [SILENT]. To send a file along, write MEDIA:path on a line.)"
)
_SILENT = "[SILENT]"
_WITHOUT_BRACKETS = ("", "SILENT", "NO_REPLY", "NO REPLY")
_MEDIA = re.compile(
    r"""(?P<code>^[ ]{0,3}```.*?(?:^[ ]{0,3}```|\Z))
    | (?P<mark>[`*]{0,2}) \bMEDIA:[ ]? (?P<quote>[`"']) (?P<quoted>[\w~.-]{0,64}/[^\n]{1,1024}?) (?P=quote) (?P=mark)
    | ^(?P<around>[`*]{0,2}) MEDIA:[ ]? (?P<line>[\w-]{1,64}/[^\n`*:]{0,1024}?\.\w{1,8}) (?P=around) [ \r]{0,8}$
    | (?P<beside>[`*]{0,2}) \bMEDIA: (?P<word>[\w~.-]{0,64}/[^\s`*]{0,1024}[^\s`*.,;:!?)"']) (?P=beside)""",
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)


def is_silent(reply: str) -> bool:
    """Whether a job's reply says that there is nothing to report. One that only mentions the marker does not."""
    lines = [line.strip(" \t\r*`").upper() for line in reply.strip().split("\n")]
    return lines[0].startswith(_SILENT) or lines[-1] == _SILENT or "".join(lines) in _WITHOUT_BRACKETS


def replace_media(reply: str, replacement: Callable[[str], str | None]) -> str:
    """Replace each `MEDIA:path` outside code blocks by what `replacement` gives for its path, unless that is None."""

    def replace(found: re.Match[str]) -> str:
        path = found["quoted"] or found["line"] or found["word"]
        return (path and replacement(path)) or found[0]

    return _MEDIA.sub(replace, reply) if "MEDIA:" in reply else reply
