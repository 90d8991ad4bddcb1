"""What a paired sender's message means. The commands are those of the operator's DMs; the rest is talk with a soul."""

import re
import secrets
from typing import TYPE_CHECKING, Any

from bridges.gateway import Heard
from bridges.gateway.store import ChatStore
from bus.database import Row
from bus.signal import OPERATOR
from identities.errors import UsageError
from identities.text import one_line
from prime import dm_commands
from prime.freshness import require_fresh
from prime.parts.control import Control

if TYPE_CHECKING:
    from prime.zoo import Zoo

PIECE_CHARS = 1500  # Discord takes the least: 2,000.


def help_for(soul: str) -> str:
    commands = "\n".join(line for line in dm_commands.HELP.splitlines() if not line.endswith("."))
    return f"{commands}\nnew\nAnything else is talk with {soul}, and `new` starts that afresh."


def verbatim(text: str) -> list[str]:
    """As code blocks that each fit a message, so that no platform makes a link of it or hides a part."""
    text = text.replace("`", "\\u0060")
    return [f"```\n{text[start : start + PIECE_CHARS]}\n```" for start in range(0, len(text), PIECE_CHARS)]


def show_approval(approval: Row) -> list[str]:
    id, wish = approval["id"], f"{approval['soul']} wants to use {approval['cap']}"
    pieces = verbatim(approval["detail"])
    pieces[0] = f"Approval {id}: {wish}.\n{pieces[0]}"
    pieces[-1] += f"\nReply `approve {id}` or `deny {id}`."
    return pieces


async def answer(zoo: "Zoo", store: ChatStore, pair: Row, heard: Heard, soul: str) -> list[str]:
    require_fresh(zoo, heard.text, heard.written)
    match heard.text.strip().lower().lstrip("/").rstrip(".!"):
        case "help" | "start":
            return [help_for(soul)]
        case "new":
            store.update(pair, thread=secrets.token_hex(32))
            return [f"This is a new conversation with {soul}."]
    order = _order(zoo, heard.text, soul, pair["thread"])
    require_fresh(zoo, heard.text, heard.written, order)
    by = f"by {pair['platform']} sender {heard.sender}"
    zoo.audit.record(OPERATOR, "call", "gateway", order.method, f"{by}: {one_line(zoo.mask(heard.text))}")
    if order.method == "approvals":
        return _show_pending(zoo.approvals.in_state("pending"))
    shown = order.show(await zoo.part(Control).call(order.method, order.params))
    return [shown] if order.method == "ask" else verbatim(shown)


def _order(zoo: "Zoo", text: str, soul: str, thread: str) -> dm_commands.Order:
    """A text that only looks like a command, such as "Ask me anything", names no soul and so is talk."""
    try:
        order = dm_commands.parse(text)
        if "@" not in (named := order.params.get("soul", "@")):
            zoo.settings.soul_named(named)
        return order
    except UsageError:
        if re.match(r"\s*/\w+(\s|$)", text):
            raise
    talk = dm_commands.ask(soul, text)
    return talk._replace(params=talk.params | {"thread": thread})


def _show_pending(pending: list[dict[str, Any]]) -> list[str]:
    more = [f"And {len(pending) - 10} more."] * (len(pending) > 10)
    return [piece for approval in pending[:10] for piece in show_approval(approval)] + more or [
        "Nothing waits for you."
    ]
