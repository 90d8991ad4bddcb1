"""The answering side of the qrexec service zoo.Link."""

import json
import os
import sys

from identities.errors import UsageError, ZooError
from identities.text import parse_json
from prime.cli.client import call
from prime.cli.kit import command, group
from prime.home import Home

link = group("link", "What the qrexec service zoo.Link runs.", "zoo link serve")


@command("zoo link serve", under=link, any_user=True)
def serve(home: Home) -> int:
    """Answer a peer's frames on standard input and output. dom0 names the caller in QREXEC_REMOTE_DOMAIN."""
    from bus.link.frames import MAX_FRAME_BYTES

    if not (qube := os.environ.get("QREXEC_REMOTE_DOMAIN")):
        raise UsageError("QREXEC_REMOTE_DOMAIN is not set; this command is for the qrexec service zoo.Link")
    while untrusted_line := sys.stdin.buffer.readline(MAX_FRAME_BYTES):
        try:
            answer = call(home, "link_frame", qube=qube, frame=parse_json(untrusted_line))
        except ZooError as error:
            print(json.dumps({"error": "its Zoo is not running" if error.exit_code == 3 else str(error)}), flush=True)
            return 1
        print(json.dumps({"frame": answer}), flush=True)
    return 0
