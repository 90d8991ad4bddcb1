"""The program that turns one download into text. `bridges/web/pages.py` starts it in a sandbox that holds nothing.

It reads a line with a `Source` and then the body. It writes a title line and then the text, or fails with one line.
A NUL parts the content of an HTML page from its menus.
"""

import json
import os
import sys

import html_to_markdown  # noqa: F401 - A spare reader loads these before its page comes.
import lxml.etree  # noqa: F401

from souls.markup import Converted, leads_of, split_menus, to_markdown
from zoolib.errors import ZooError

STUB_CHARS = 1000  # A page with less text may only stand in for another.


def main() -> None:
    source, body = json.loads(sys.stdin.buffer.readline()), sys.stdin.buffer.read()
    try:
        if source["suffix"] == ".html":
            found, menus = (to_markdown(part, source["url"]) for part in split_menus(body.decode()))
            leads = leads_of(body.decode(), source["url"]) if len(found.text) < STUB_CHARS else []
            text = "\n\n".join(filter(None, [found.text, *leads]))
            found = found._replace(text=f"{text}\0{menus.text}")
        else:
            from souls.hermes.documents import extract

            found = Converted("", extract(body, f"the document{source['suffix']}"))
    except ZooError as error:
        sys.exit(str(error))
    sys.stdout.buffer.write(f"{found.title}\n{found.text}".encode(errors="replace"))
    sys.stdout.flush()
    os._exit(0)  # Unloading the modules would take as long as the page did.
