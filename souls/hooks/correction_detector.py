"""Checks that the operator's correction reached this soul's own record of them.

Prime spots the correction (`bridges.learning.cues`), since only Prime knows whose words a message holds.
"""

import os
from pathlib import Path

from souls.hooks.state import TurnState

TAIL_BYTES = 64 << 10


def after(state: TurnState) -> None:
    if correction := state.known["correction"]:
        state.report["correction_unfiled"] = correction["heard"].encode() not in _latest_entries()


def _latest_entries() -> bytes:
    try:
        with Path(os.environ["HERMES_HOME"], "self-improving/corrections.md").open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - TAIL_BYTES))
            return file.read()
    except OSError:
        return b""
