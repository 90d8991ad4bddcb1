"""Writing `@scribe` sends nothing. Finds whom a reply addresses and which signals it cites, for Prime to check."""

import re

from bridges.host.turn_report import MAX_ITEMS
from bus.signal import NAME
from souls.hooks.state import TurnState

RULE = "\nWriting @name reaches nobody: use signal_send, and cite the id that it gives as [inbox:ID]."

_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)
_MENTION = re.compile(rf"(?<![\w@/.+-])@({NAME.pattern})")
_CITATION = re.compile(r"\[inbox:\s*([^\]\s]{1,100})\s*\]")


def after(state: TurnState) -> None:
    reply = "" if state.failure else state.reply.lower()
    state.report["mentions"] = list(dict.fromkeys(_MENTION.findall(_CODE.sub(" ", reply))))[:MAX_ITEMS]
    state.report["citations"] = list(dict.fromkeys(_CITATION.findall(reply)))[:MAX_ITEMS]
