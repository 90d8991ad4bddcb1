"""Answers a paired sender's message. The commands are those of the operator's DMs; the rest is talk with a soul."""

import re
from dataclasses import dataclass

from bridges.authority import commands
from bridges.authority.approvals import Approvals
from bridges.authority.audit import Audit
from bridges.gateway.platforms import Heard
from bridges.gateway.store import ChatStore, Pair
from bridges.host.api import Config, Operator, Roster
from bridges.host.authority import Approval
from bus.signal import OPERATOR
from identities.secrets import Mask
from zoolib.clock import Clock
from zoolib.errors import UsageError
from zoolib.text import one_line

PIECE_CHARS = 1500  # Discord takes the least: 2,000.


def help_for(soul: str) -> str:
    lines = "\n".join(line for line in commands.HELP.splitlines() if not line.endswith("."))
    return f"{lines}\nnew\nAnything else is talk with {soul}, and `new` starts that afresh."


def verbatim(text: str) -> list[str]:
    """Cut text into code blocks that each fit a message, so that no platform makes a link of it or hides any."""
    text = text.replace("`", "\\u0060")
    return [f"```\n{text[start : start + PIECE_CHARS]}\n```" for start in range(0, len(text), PIECE_CHARS)]


def show_approval(approval: Approval) -> list[str]:
    id, wish = approval["id"], f"{approval['soul']} wants to use {approval['cap']}"
    pieces = verbatim(approval["detail"])
    pieces[0] = f"Approval {id}: {wish}.\n{pieces[0]}"
    pieces[-1] += f"\nReply `approve {id}` or `deny {id}`."
    return pieces


@dataclass(eq=False)
class ChatCommands:
    roster: Config[Roster]
    clock: Clock
    mask: Mask
    audit: Audit
    approvals: Approvals
    operator: Operator
    store: ChatStore

    async def answer(self, pair: Pair, heard: Heard, soul: str) -> list[str]:
        commands.require_fresh(heard.text, heard.written, self.clock.now())
        match heard.text.strip().lower().lstrip("/").rstrip(".!"):
            case "help" | "start":
                return [help_for(soul)]
            case "new":
                self.store.start_conversation(pair)
                return [f"This is a new conversation with {soul}."]
        command = self._parse(heard.text) or commands.Command("ask", soul, heard.text, thread=pair["thread"])
        commands.require_asked_before(command, heard.written, self.approvals)
        by = f"by {pair['platform']} sender {heard.sender}"
        self.audit.record(OPERATOR, "call", "gateway", command.name, f"{by}: {one_line(self.mask(heard.text))}")
        if command.name == "approvals":
            return _show_pending(self.operator.pending())
        reply = await commands.obey(command, self.operator)
        return [reply] if command.name == "ask" else verbatim(reply)

    def _parse(self, text: str) -> commands.Command | None:
        """Parse a command, or give None for talk. A text such as "Ask me anything" is talk, as it names no soul."""
        try:
            command = commands.parse(text)
            if command.name in ("ask", "run_duty") and "@" not in command.soul:
                self.roster().soul_named(command.soul)
        except UsageError:
            if re.match(r"\s*/\w+(\s|$)", text):
                raise
            return None
        return command


def _show_pending(pending: list[Approval]) -> list[str]:
    pieces = [piece for approval in pending[:10] for piece in show_approval(approval)]
    if len(pending) > 10:
        pieces.append(f"And {len(pending) - 10} more.")
    return pieces or ["Nothing waits for you."]
