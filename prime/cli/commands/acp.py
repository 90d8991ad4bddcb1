"""A soul as an editor's agent."""

import os
import socket
import stat
from functools import partial
from pathlib import Path
from typing import Any

import click

from bridges.acp.api import EditorApi
from bridges.host.paths import Home
from prime.cli.decorators import command
from prime.control.client import call
from zoolib import unix
from zoolib.errors import UsageError


@command("zoo acp scribe")
@click.argument("soul")
def acp(home: Home, soul: str) -> None:
    """Speak the Agent Client Protocol on stdio, so that an editor such as Zed can talk to a soul."""
    import asyncio
    import logging

    from bridges.host.extras import require_extra

    def connect() -> socket.socket:
        return unix.connect(Path(call(home, EditorApi.open_editor_session, soul=soul)))

    require_extra("acp", "acp")
    connect().close()
    if not all(map(_is_stream, (0, 1))):
        raise UsageError("an editor starts this command, with pipes; to talk to a soul yourself, use `zoo chat`")
    from acp import run_agent

    from bridges.acp.agent import SoulAgent
    from prime.cli.staging import stage

    logging.disable(logging.ERROR)  # The SDK logs a traceback for each error that it has already sent to the editor.
    agent: Any = SoulAgent(
        soul, connect, partial(stage, home)
    )  # The SDK answers for the optional methods that it lacks.
    asyncio.run(run_agent(agent))


def _is_stream(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
