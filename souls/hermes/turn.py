"""One turn of the real Hermes agent, with our prompt, our tools and our transport."""

import contextlib
import io
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, partial
from typing import Any

from run_agent import AIAgent
from tools.registry import registry

from identities.errors import ZooError
from identities.text import one_line, to_json
from souls.hermes import seams
from souls.hermes.transport import BridgeTransport
from souls.powers import Cancelled, Powers
from souls.untrusted import defuse

Message = dict[str, Any]
TOOLSET = "zoo"
MAX_RESULT_CHARS = 24_000  # Hermes spills a larger result to a file, through a shell.
_KEPT = ("role", "content", "api_content", "name", "tool_calls", "tool_call_id", "reasoning_content")

log = logging.getLogger(__name__)


@dataclass
class Turn:
    powers: Powers
    system: str
    reply: str = ""
    failure: ZooError | None = None
    messages: list[Message] = field(default_factory=list)  # The whole conversation.
    added: list[Message] = field(default_factory=list)


class _Hermes:
    """Hermes keeps its tools and hooks in globals, so there is one of these in a process."""

    def __init__(self) -> None:
        self.turn: Turn
        self.agent: Any = None
        self._tools: list[dict[str, Any]] = []
        seams.fit(BridgeTransport(self._complete), lambda: self.turn.system, self._unknown, self._exhausted)

    def run(self, turn: Turn, history: list[Message], prompt: str, tools: list[dict[str, Any]], most: int) -> None:
        self.turn = turn
        self._offer(tools)
        self.agent = AIAgent(
            base_url="http://bridge.invalid/v1",
            api_key="held-by-prime",
            provider="custom",
            model="zoo",
            enabled_toolsets=[TOOLSET] if tools else [],
            max_iterations=most,
            platform="zoo",
            quiet_mode=True,
            tool_delay=0,
            skip_context_files=True,
            skip_memory=True,
        )
        try:
            if self.agent.valid_tool_names != {tool["name"] for tool in tools}:
                raise ZooError(f"Hermes offers other tools than ours: {sorted(self.agent.valid_tool_names)}")
            self._conclude(self.agent.run_conversation(prompt, conversation_history=history), prompt)
        finally:
            agent, self.agent = self.agent, None
            agent.close()

    def _conclude(self, result: dict[str, Any], prompt: str) -> None:
        turn = self.turn
        turn.reply = result.get("final_response") or ""
        turn.messages = [{k: m[k] for k in _KEPT if k in m} for m in result.get("messages") or []]
        starts = [i for i, m in enumerate(turn.messages) if m["role"] == "user" and m["content"] == prompt]
        turn.added = turn.messages[starts[-1] if starts else 0 :]
        if result.get("interrupted"):  # Such a turn also counts as completed.
            turn.failure = turn.failure or Cancelled("the run was cancelled")
        elif result.get("failed") or not result.get("completed") or turn.reply == "(empty)":
            why = one_line(str(result.get("error") or result.get("turn_exit_reason") or turn.reply), 300)
            turn.failure = turn.failure or ZooError(f"the model gave no usable answer: {why}")

    def _offer(self, tools: list[dict[str, Any]]) -> None:
        if tools and tools != self._tools:
            for tool in self._tools:
                registry.deregister(tool["name"])
            for tool in tools:
                registry.register(tool["name"], TOOLSET, tool, partial(self._use, tool["name"]))
            self._tools = tools

    def _use(self, name: str, arguments: object, **_: object) -> str:
        try:
            result = self.turn.powers.call(name, arguments)
        except ZooError as error:
            result = {"error": f"{error.kind}: {error}"}
        text = defuse(result if isinstance(result, str) else to_json(result))
        return text if len(text) <= MAX_RESULT_CHARS else text[:MAX_RESULT_CHARS] + "\n[cut: the result is longer]"

    def _unknown(self, name: str) -> None:
        with contextlib.suppress(ZooError):
            self.turn.powers.service("lacks", {"method": name, "arguments": None})

    def _complete(self, request: dict[str, Any], on_text: Callable[[str], None]) -> dict[str, Any] | None:
        """Prime owns retries, so the first failure ends the turn, whatever Hermes would try next."""
        turn, agent = self.turn, self.agent
        try:
            if turn.failure is None:
                reply: dict[str, Any] = turn.powers.call("model_complete", request, on_text)
                if "message" in reply:
                    return reply
                turn.failure = ZooError("model calls cannot wait for approval; take `model` out of `approve`")
        except ZooError as error:
            turn.failure = error
        agent.interrupt()
        return None

    def _exhausted(self) -> str:
        most = self.agent.max_iterations
        self.turn.failure = ZooError(f"ran out of iterations after {most} model calls; see max_iterations")
        return str(self.turn.failure)


_hermes = cache(_Hermes)


def take_turn(
    powers: Powers, persona: str, history: list[Message], prompt: str, tools: list[dict[str, Any]], now: datetime
) -> Turn:
    turn = Turn(powers, f"{persona}\n\nToday is {now:%A, %Y-%m-%d}.")
    with contextlib.redirect_stdout(io.StringIO()):  # Quiet mode still prints.
        _hermes().run(turn, history, prompt, tools, powers.max_iterations)
    return turn


def interrupt() -> None:
    """Safe from any thread."""
    if agent := _hermes().agent:
        agent.interrupt()
