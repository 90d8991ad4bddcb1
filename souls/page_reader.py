"""The program that turns one download into text. `bridges/web/pages.py` starts it in a sandbox that holds nothing.

It reads a line with a `Source` and then the body, and writes a title line and then the text, or fails with one line.
"""

import json
import sys

from souls.markup import Converted, to_markdown
from zoolib.errors import ZooError


def main() -> None:
    source, body = json.loads(sys.stdin.buffer.readline()), sys.stdin.buffer.read()
    try:
        if source["suffix"] == ".html":
            found = to_markdown(body.decode(), source["url"])
        else:
            from souls.hermes.documents import extract

            found = Converted("", extract(body, f"the document{source['suffix']}"))
    except ZooError as error:
        sys.exit(str(error))
    sys.stdout.buffer.write(f"{found.title}\n{found.text}".encode(errors="replace"))


if __name__ == "__main__":
    main()
