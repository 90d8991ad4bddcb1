"""The answering side of the qrexec service zoo.Link."""

import json
import os
import sys

from bridges.host.paths import Home
from bridges.peers.api import PeerApi
from prime.cli.decorators import command, group
from prime.control.client import call
from zoolib.errors import UsageError, ZooError
from zoolib.text import parse_json

link = group("link", "What the qrexec service zoo.Link runs.", "zoo link serve")


@command("zoo link serve", under=link, any_user=True)
def serve(home: Home) -> int:
    """Answer a peer's frames on standard input and output. dom0 names the caller in QREXEC_REMOTE_DOMAIN."""
    from bridges.peers.frames import MAX_FRAME_BYTES

    if not (qube := os.environ.get("QREXEC_REMOTE_DOMAIN")):
        raise UsageError("QREXEC_REMOTE_DOMAIN is not set; this command is for the qrexec service zoo.Link")
    while untrusted_line := sys.stdin.buffer.readline(MAX_FRAME_BYTES):
        try:
            answer = call(home, PeerApi.link_frame, qube=qube, frame=parse_json(untrusted_line))
        except ZooError as error:
            print(json.dumps({"error": "its Zoo is not running" if error.exit_code == 3 else str(error)}), flush=True)
            return 1
        print(json.dumps({"frame": answer}), flush=True)
    return 0
