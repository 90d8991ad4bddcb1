"""Answers a paired sender's message. The commands are those of the operator's DMs; the rest is talk with a soul."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TypedDict, cast

from bridges.authority import commands, wording
from bridges.authority.approvals import Approvals
from bridges.authority.audit import Audit
from bridges.authority.obeying import CommandRunner
from bridges.gateway.pieces import unlinked, verbatim
from bridges.gateway.platform_pool import PlatformPool
from bridges.gateway.platforms import PLATFORMS, Heard
from bridges.gateway.store import ChatStore, Pair
from bridges.host.api import Config, Operator, Roster
from bridges.host.attachments import QUOTED, WORDLESS
from bridges.host.authority import Approval
from bridges.host.delivery import Attachment, OperatorMessage, ProgressChannel, ReplyChannel, ReplyTo
from bridges.host.messages import RunSummary
from bus.signal import OPERATOR
from identities.secrets import Mask
from zoolib.clock import Clock
from zoolib.errors import UsageError, ZooError
from zoolib.text import one_line


def help_for(soul: str) -> str:
    return f"{commands.COMMANDS}\nnew\nAnything else is talk with {soul}, and `new` starts that afresh."


def show_approval(approval: Approval) -> list[str]:
    pieces = verbatim(approval["detail"])
    pieces[0] = f"{wording.heading_of(approval)}\n{pieces[0]}"
    pieces[-1] += f"\n{wording.choices_for(approval)}"
    return pieces


class _ReplyDetails(TypedDict):
    message: str  # The id of the one that asked.


LEAST_PIECE_CHARS = 1000  # A long reply arrives in pieces, and a quote of this size is one of them.


@dataclass(eq=False)
class ChatCommands(ReplyChannel, ProgressChannel):
    roster: Config[Roster]
    clock: Clock
    mask: Mask
    audit: Audit
    approvals: Approvals
    operator: Operator
    store: ChatStore
    platforms: PlatformPool
    runner: CommandRunner
    # By platform and sender, the conversation and the words of the latest reply.
    _latest: dict[tuple[str, str], tuple[str | None, str]] = field(default_factory=dict, init=False)

    def take(self, pair: Pair, heard: Heard, files: Sequence[Attachment], soul: str) -> commands.Command | None:
        """Do what a message asks that needs no waiting, and give the command if there is more to do."""
        commands.require_fresh(heard.text, heard.written, self.clock.now())
        if heard.refusal:
            raise UsageError(heard.refusal)
        quoted, files = files[: heard.quoted_files], files[heard.quoted_files :]  # A quote leaves a command one.
        match "" if files else heard.text.strip().lower().lstrip("/").rstrip(".!"):
            case "help" | "start":
                self.platforms.send(pair, [help_for(pair["soul"] or soul)], heard.id)
                return None
            case "new":
                self.store.start_conversation(pair)
                self.platforms.send(pair, [f"This is a new conversation with {soul}."], heard.id)
                return None
        command = self._parse(heard.text)
        if command is None or (files and not _takes_files(command)):
            text = heard.text if heard.text.strip() else WORDLESS
            command = commands.Command("ask", pair["soul"] or soul, text, thread=pair["thread"])
        elif command.name == "cancel":
            command = command._replace(thread=pair["thread"])
        if heard.quote_refusal and _takes_files(command):
            raise UsageError(heard.quote_refusal)
        commands.require_asked_before(command, heard.written, self.approvals)
        by = f"by {pair['platform']} sender {heard.sender}"
        self.audit.record(OPERATOR, "call", "gateway", command.name, f"{by}: {one_line(self.mask(heard.text))}")
        if command.name == "continue":
            task = self.operator.requests.conversation(command.task)
            self.store.start_conversation(pair, task["id"], task["soul"])
            if not command.text:
                self.platforms.send(pair, [f"You are back in that conversation with {task['soul']}."], heard.id)
                return None
        to = ReplyTo(pair["platform"], pair["sender"], _ReplyDetails(message=heard.id))
        quoted = [replace(file, name=f"replied-to-{file.name}") for file in quoted]
        if heard.quoted.strip() and not self._quotes_latest(pair, command, heard.quoted):
            quoted = [Attachment(QUOTED, heard.quoted.encode(errors="replace")), *quoted]
        # Even the bot's own message may hold a stranger's words, from another conversation.
        quoted = [replace(file, is_forwarded=heard.quotes_another) for file in quoted]
        return commands.submit(command, self.operator, to, [*quoted, *files])

    def _quotes_latest(self, pair: Pair, command: commands.Command, quoted: str) -> bool:
        """Say whether a quote is the conversation's latest reply. The model has that, and a copy would add labels."""
        thread, said = self._latest.get((pair["platform"], pair["sender"]), (None, ""))
        words = _words_of(quoted)
        return thread == command.thread and (words == said or (len(words) > LEAST_PIECE_CHARS and words in said))

    async def answer(self, command: commands.Command, *, is_resumed: bool) -> list[str]:
        if command.name == "approvals":
            return _show_pending(self.operator.pending())
        return unlinked(await self.runner.obey(command, is_resumed=is_resumed))

    def reply(self, to: ReplyTo, result: RunSummary | ZooError, files: Sequence[Attachment] = ()) -> None:
        if pair := self.store.pair_of(to.channel, to.receiver):
            text, asked = self.mask(wording.show_result(result)), cast(_ReplyDetails, to.details).get("message")
            if not isinstance(result, ZooError):
                self._latest[to.channel, to.receiver] = result["thread"], _words_of(text)
            self.platforms.send(pair, unlinked(text) if isinstance(result, ZooError) else [text], asked)
            self.platforms.send_files(pair, files, wording.FILE_OF_REPLY)

    def tell(self, to: ReplyTo, message: OperatorMessage) -> bool:
        pairs = [pair for pair in self.store.pairs(to.channel) if to.receiver in ("", pair["sender"])]
        for pair in pairs:
            self.platforms.send(pair, [message.text], heading=message.heading)
            self.platforms.send_files(pair, message.files, wording.FILE_OF_MESSAGE)
        return bool(pairs)

    def edits(self, to: ReplyTo) -> bool:
        return PLATFORMS[to.channel].edits

    async def show_typing(self, to: ReplyTo) -> None:
        if (pair := self.store.pair_of(to.channel, to.receiver)) and (adapter := self.platforms.adapter_of(pair)):
            await adapter.show_typing(pair)

    async def show_steps(self, to: ReplyTo, text: str, shown: str | None) -> str | None:
        if (pair := self.store.pair_of(to.channel, to.receiver)) and (adapter := self.platforms.adapter_of(pair)):
            return await adapter.show_line(pair, verbatim(self.mask(text))[0], shown)
        return None

    def withdraw(self, pair: Pair) -> None:
        """Cancel the requests of a sender."""
        self.operator.requests.withdraw(pair["platform"], pair["sender"])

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


def _takes_files(command: commands.Command) -> bool:
    return bool(command.text) and command.name in ("ask", "answer", "continue")


def _words_of(text: str) -> str:
    """Give the words that stay the same when a platform formats a text: all but addresses and a block's language."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"https?://\S+|```\w+", "", text)))


def _show_pending(pending: list[Approval]) -> list[str]:
    pieces = [piece for approval in pending[:10] for piece in show_approval(approval)]
    if len(pending) > 10:
        pieces.append(f"And {len(pending) - 10} more.")
    return pieces or ["Nothing waits for you."]
