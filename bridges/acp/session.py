"""Serves one editor: its conversations with one soul, and its say in the approvals that they ask for."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic import ValidationError

from bridges.acp.messages import ListedConversation, PastMessage, Prompt
from bridges.acp.turn import EditorTurn
from bridges.authority.audit import Audit
from bridges.host import calling
from bridges.host.api import History
from bridges.ocapn.vat import Ref, Vat, methods
from bus.signal import OPERATOR
from zoolib.errors import Busy, UsageError, ZooError
from zoolib.text import one_line

MAX_LISTED = 100
MAX_TURNS = 16

NewTurn = Callable[[str, str, Ref], EditorTurn]  # Takes the soul, the thread and the editor.


@dataclass(eq=False)
class EditorSession:
    soul: str
    require_open: Callable[[], None]  # Raises once the soul is closed to editors.
    runs: History
    audit: Audit
    new_turn: NewTurn

    def __post_init__(self) -> None:
        self._turns: dict[str, asyncio.Task[None]] = {}

    def spawn(self, vat: Vat) -> Ref:
        def served(method: Callable[..., Awaitable[object]]) -> Callable[..., object]:
            async def serve(arguments: object, *references: object) -> object:
                self.require_open()
                return await method(calling.unpack(arguments), *references)

            return lambda arguments, *references: calling.answer(serve(arguments, *references))

        table = {"sessions": self._sessions, "history": self._history, "prompt": self._prompt, "cancel": self._cancel}
        return vat.spawn(methods({name: served(method) for name, method in table.items()}))

    def cancel_all(self) -> None:
        for turn in self._turns.values():
            turn.cancel()

    async def _sessions(self, _: object) -> list[ListedConversation]:
        return [
            {
                "session_id": conversation["thread"],
                "title": one_line(conversation["opening"] or "", 80),
                "updated_at": datetime.fromtimestamp(conversation["updated"], UTC).isoformat(),
            }
            for conversation in self.runs.conversations(self.soul, MAX_LISTED)
        ]

    async def _history(self, untrusted: object) -> list[PastMessage]:
        if not (messages := self.runs.conversation(self.soul, _field(untrusted, "thread"))):
            raise UsageError(f"{self.soul} has no such conversation; it may be older than oversight.keep_days")
        spoken = (m for m in messages if m.get("role") in ("user", "assistant") and isinstance(m.get("content"), str))
        return [{"role": message["role"], "text": message["content"]} for message in spoken if message["content"]]

    async def _prompt(self, untrusted: object, editor: object = None) -> None:
        thread, text = _field(untrusted, "thread"), _field(untrusted, "text")
        try:
            prompt = Prompt.model_validate(untrusted)
        except ValidationError:
            raise UsageError("this is no prompt of today's `zoo acp`; start the editor's agent again") from None
        if not isinstance(editor, Ref):
            raise UsageError("a prompt needs a listener")
        if thread in self._turns or len(self._turns) >= MAX_TURNS:
            raise Busy("this editor waits for an answer already")
        self.audit.record(OPERATOR, "call", "acp", "prompt", f"to {self.soul}, in conversation {thread}")
        taking = self.new_turn(self.soul, thread, editor).take(text, prompt.files, has_quotes=prompt.has_quotes)
        turn = self._turns[thread] = asyncio.create_task(taking)
        try:
            await asyncio.wait([turn])
        finally:
            self._turns.pop(thread).cancel()
        if turn.cancelled():
            self.require_open()
            raise ZooError("cancelled")
        turn.result()

    async def _cancel(self, untrusted: object) -> None:
        if turn := self._turns.get(_field(untrusted, "thread")):
            turn.cancel()


def _field(untrusted: object, name: str) -> str:
    if not (isinstance(untrusted, dict) and isinstance(value := untrusted.get(name), str) and value.strip()):
        raise UsageError(f"the {name} is empty")
    return value
