"""Shows URLs without their query, name and password, where a private feed has its key."""

import hashlib
import re

_LOGIN = re.compile(r"^(\w+://)?[^/?]*@")
_IN_TEXT = re.compile(r"https?://\S*[^\s:;,.)]")


def without_key(url: str) -> str:
    address, mark, _ = _LOGIN.sub(r"\1…@", url).partition("?")
    return f"{address}?…" if mark else address


def without_keys(text: str) -> str:
    """Do `without_key` to each URL in a text."""
    return _IN_TEXT.sub(lambda url: without_key(url[0]), text)


def name_of(url: str) -> str:
    """Give `without_key`, with a few digits that tell apart the URLs which differ only in what it hides."""
    if (shown := without_key(url)) == url:
        return url
    return f"{shown}#{hashlib.sha256(url.encode(errors='replace')).hexdigest()[:6]}"
