"""One turn of the real Hermes agent, with our prompt, our tools and our transport."""

import contextlib
import io
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial
from typing import Any

from run_agent import AIAgent
from tools.registry import registry

from identities.errors import ZooError
from identities.text import one_line, to_json
from souls.context import Message, compact
from souls.hermes import seams
from souls.hermes.plugin import Plugin
from souls.hermes.transport import BridgeTransport
from souls.hooks import inbox_enforcer
from souls.hooks.state import TurnState
from souls.powers import Powers
from souls.tape import Cancelled
from souls.untrusted import RULES, defuse

TOOLSET = "zoo"
MAX_RESULT_CHARS = 24_000  # Hermes spills a larger result to a file, through a shell.
HELPER_CONTEXT_TOKENS = 24_000
_SPOKEN = ("role", "content", "name", "tool_calls", "tool_call_id", "reasoning_content")


@dataclass(kw_only=True)
class Turn(TurnState):
    powers: Powers
    system: str
    context_tokens: int

    def conversation(self) -> list[Message]:
        """What to keep for the next turn: clean messages, and beside this one's prompt its lasting notes."""
        first, *rest = map(_spoken, self.added)
        return [*self.history, first | {"notes": self.lasting} if self.lasting else first, *rest]


class _Hermes:
    """Hermes keeps its tools and hooks in globals, so there is one of these in a process."""

    def __init__(self) -> None:
        self.turn: Turn
        self.agent: Any = None
        self._tools: list[dict[str, Any]] = []
        self._plugin = Plugin()
        seams.fit(BridgeTransport(self._complete), lambda: self.turn.system, self._unknown, self._exhausted)

    def run(self, turn: Turn, prompt: str, tools: list[dict[str, Any]]) -> None:
        self.turn = turn
        self._offer(tools)
        self.agent = AIAgent(
            base_url="http://bridge.invalid/v1",
            api_key="held-by-prime",
            provider="custom",
            model="zoo",
            enabled_toolsets=[TOOLSET] if tools else [],
            max_iterations=turn.powers.max_iterations,
            platform="zoo",
            session_id="zoo",  # Hermes puts it in the environment, and libc never frees an earlier value.
            quiet_mode=True,
            tool_delay=0,
            skip_context_files=True,
            skip_memory=True,
        )
        try:
            if self.agent.valid_tool_names != {tool["name"] for tool in tools}:
                raise ZooError(f"Hermes offers other tools than ours: {sorted(self.agent.valid_tool_names)}")
            self._plugin.begin(turn, self.agent, turn.context_tokens)
            history = list(map(_spoken, turn.history))
            self._conclude(self.agent.run_conversation(prompt, conversation_history=history), prompt)
            self._plugin.finish()
        finally:
            agent, self.agent = self.agent, None
            agent.close()

    def _conclude(self, result: dict[str, Any], prompt: str) -> None:
        turn = self.turn
        turn.reply = result.get("final_response") or ""
        messages = result.get("messages") or []
        starts = [i for i, m in enumerate(messages) if m["role"] == "user" and m["content"] == prompt]
        added = messages[starts[-1] if starts else 0 :]
        turn.added = [{key: m[key] for key in (*_SPOKEN, "api_content") if key in m} for m in added]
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
                registry.deregister(tool["name"])  # Hermes has a skill_view of its own.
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
                request["messages"] = agent.context_compressor.compress(request["messages"])
                turn.count("model_calls")
                reply: dict[str, Any] = turn.powers.call("model_complete", request, on_text)
                if "message" in reply:
                    turn.count("tokens", reply["usage"]["total_tokens"])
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


def take_turn(powers: Powers, known: dict[str, Any], prompt: str, tools: list[dict[str, Any]], now: datetime) -> Turn:
    """`known` is Prime's briefing."""
    rules = RULES + inbox_enforcer.RULE * any(tool["name"] == "signal_send" for tool in tools)
    system = f"{known['persona']}\n\n{rules}\n\nToday is {now:%A, %Y-%m-%d}."
    tokens = known.get("context_tokens", HELPER_CONTEXT_TOKENS)
    turn = Turn(known, compact(known["history"], tokens), powers=powers, system=system, context_tokens=tokens)
    with contextlib.redirect_stdout(io.StringIO()):  # Quiet mode still prints.
        _hermes().run(turn, prompt, tools)
    return turn


def _spoken(message: Message) -> Message:
    return {key: message[key] for key in _SPOKEN if key in message}


def interrupt() -> None:
    """Safe from any thread."""
    if agent := _hermes().agent:
        agent.interrupt()
