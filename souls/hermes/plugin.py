"""The Zoo's one Hermes plugin: the hooks, the memory provider and the context engine."""

import logging
from collections.abc import Callable, Iterable
from typing import Any

from agent.context_engine import ContextEngine
from agent.memory_manager import MemoryManager
from agent.memory_provider import MemoryProvider
from hermes_cli.plugins import PluginContext, PluginManifest, get_plugin_manager

from identities.errors import ZooError
from souls import context, hooks
from souls.context import Message
from souls.hooks.state import TurnState
from souls.untrusted import quote

NAME = "zoo"

log = logging.getLogger(__name__)


class Plugin:
    """Hermes swallows what a hook raises, and tells none of a failed turn. `finish` and `_run` make up for both."""

    def __init__(self) -> None:
        self._state: TurnState | None = None
        host = PluginContext(PluginManifest(name=NAME), get_plugin_manager())
        host.register_hook("pre_llm_call", self._before)
        host.register_hook("post_llm_call", self._after)

    def begin(self, state: TurnState, agent: Any, context_tokens: int) -> None:
        """A helper's briefing has nothing for the hooks."""
        self._state = state if "orders" in state.known else None
        agent.context_compressor = Engine(context_tokens)
        if state.known.get("memories") and not state.known["stuck"]:
            agent._memory_manager = MemoryManager()
            agent._memory_manager.add_provider(Recall(state.known["memories"]))

    def finish(self) -> None:
        if (state := self._state) and (state.failure or "outcome" not in state.report):
            _run(hooks.AFTER, state)

    def _before(self, conversation_history: list[Message], **_: object) -> dict[str, str] | None:
        if (state := self._state) is None:
            return None
        state.passing += filter(None, [context.observed(state.known["facts"])])
        _run(hooks.BEFORE, state)
        notes = (message.get("notes") for message in state.history if message["role"] == "user")
        for message, lasting in zip((m for m in conversation_history if m["role"] == "user"), notes, strict=False):
            if lasting:  # Hermes sends `api_content` in the place of `content`.
                message["api_content"] = "\n\n".join([message["content"], *lasting.values()])
        return {"context": "\n\n".join([*state.lasting.values(), *state.passing])}

    def _after(self, assistant_response: str, conversation_history: list[Message], **_: object) -> None:
        if state := self._state:
            state.reply, state.added = assistant_response, conversation_history[len(state.history) :]
            _run(hooks.AFTER, state)


class Recall(MemoryProvider):  # type: ignore[misc]
    """Prime has searched the stores already, as part of the briefing, so recall costs no round trip."""

    name = NAME

    def __init__(self, memories: list[dict[str, str]]) -> None:
        self._memories = memories

    def is_available(self) -> bool:
        return True

    def initialize(self, session_id: str, **_: object) -> None:
        """There is nothing to open."""

    def get_tool_schemas(self) -> list[Message]:
        """Its tools are those of the `memory` capability, which pass Prime's gate like any other."""
        return []

    def prefetch(self, query: str, **_: object) -> str:
        return "\n".join(quote(f"memory {memory['name']}", memory["text"]) for memory in self._memories)


class Engine(ContextEngine):  # type: ignore[misc]
    """Keeps a long turn within its window. Between turns, `context.compact` does the same for the conversation."""

    name = NAME

    def __init__(self, tokens: int) -> None:
        self.context_length, self.threshold_tokens = 2 * tokens, tokens * 3 // 2
        self._tokens = tokens

    def update_from_response(self, usage: dict[str, Any]) -> None:
        self.last_prompt_tokens = usage.get("prompt_tokens", 0)

    def should_compress(self, prompt_tokens: int | None = None) -> bool:
        """Hermes would start a new session for it. `compress` is applied to each request instead."""
        return False

    def compress(self, messages: list[Message], *_: object, **__: object) -> list[Message]:
        return context.shorten_results(messages, self._tokens)


def _run(steps: Iterable[Callable[[TurnState], None]], state: TurnState) -> None:
    for step in steps:
        try:
            step(state)
        except ZooError as error:
            state.failure = state.failure or error
        except Exception:
            log.exception("the hook %s failed", step.__module__)
