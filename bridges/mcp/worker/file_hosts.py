"""Prints where the files of some pages of a Python index lie. Many an index keeps them on a second host."""

import re
import sys
from contextlib import suppress
from urllib.request import Request, urlopen

READ_BYTES = 256 << 10

if __name__ == "__main__":
    for page in sys.argv[1:]:
        with suppress(OSError), urlopen(Request(page, headers={"Accept": "text/html"})) as answer:
            links = re.findall(rb"""href=["'](https?://[\w.:-]+)/[^"']*\.(?:whl|tar\.gz)""", answer.read(READ_BYTES))
            print(*{link.decode() for link in links}, sep="\n")
