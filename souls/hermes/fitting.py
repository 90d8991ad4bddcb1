"""Fits Hermes' agent to a soul, by replacing names that `seams.py` lists. Each raises if the name has moved."""

from collections.abc import Callable
from types import SimpleNamespace

import agent.anthropic_adapter
import agent.conversation_loop
import agent.subdirectory_hints
import agent.tool_executor
import agent.usage_pricing
import hermes_cli.config
import hermes_logging
import run_agent
import tools.fuzzy_match


def replace(owner: object, name: str, value: object) -> None:
    getattr(owner, name)
    setattr(owner, name, value)


def fit(
    next_reply: Callable[[], object], unknown_tool: Callable[[str], str], out_of_iterations: Callable[[], str]
) -> None:
    """Replace the names, on the agent's class itself: the helpers that Hermes builds would bypass a subclass."""
    cls = run_agent.AIAgent
    # Prime makes the calls, so no SDK is loaded. The stand-ins only hold the headers that Hermes chose.
    for name in ("_interruptible_api_call", "_interruptible_streaming_api_call"):
        replace(cls, name, lambda self, *_, **__: next_reply())
    replace(cls, "_create_openai_client", lambda self, *_, **__: None)
    replace(agent.anthropic_adapter, "_get_anthropic_sdk", lambda: SimpleNamespace(Anthropic=SimpleNamespace))
    # Stock drops all signed thinking but the last reply's, which breaks the cache, and what MiniMax wants back.
    replace(agent.anthropic_adapter, "_manage_thinking_signatures", lambda *_: None)
    # The stock prompt describes a machine that the soul cannot see, and tells the model that a marker
    # in a tool result is the user speaking.
    replace(cls, "_build_system_prompt", lambda self, system_message=None: "")
    replace(cls, "_repair_tool_call", lambda self, name: None)  # Stock runs the nearest name.
    replace(agent.conversation_loop, "_invalid_tool_name_error_content", lambda name, _: unknown_tool(name))
    # Stock looks for an AGENTS.md beside each path in a call's arguments, and adds it to the result.
    replace(agent.subdirectory_hints.SubdirectoryHintTracker, "check_tool_call", lambda *_: None)
    replace(cls, "_handle_max_iterations", lambda self, *_: out_of_iterations())  # Stock pays for one more call.
    # A recording needs the calls in order. Stock runs some at once, and imports the whole MCP SDK to choose them.
    replace(cls, "_execute_tool_calls", cls._execute_tool_calls_sequential)
    # Stock cuts long results, to spill them to a file through a shell.
    replace(agent.tool_executor, "maybe_persist_tool_result", lambda content, **_: content)
    replace(agent.tool_executor, "enforce_turn_budget", lambda *_, **__: None)
    # As its last resorts, stock overwrites lines that are only half like those that the model meant.
    for name in ("_strategy_block_anchor", "_strategy_context_aware"):
        replace(tools.fuzzy_match, name, lambda *_: [])
    # Stock takes a result that holds the word "error" for a failure, and adds warnings to it. Prime ends real loops.
    replace(cls, "_append_guardrail_observation", lambda self, name, arguments, result, **_: result)
    replace(cls, "_api_request_payload_for_hook", lambda self, _: {})  # A copy of each request, which no hook reads.
    replace(cls, "_dump_api_request_debug", lambda self, *_, **__: None)  # The home is read-only.
    replace(hermes_logging, "setup_logging", lambda **_: None)  # Warnings go to the soul's own log.
    # Every soul has the same file, which cannot change under us, and stock copies all of it ten times a turn.
    config = hermes_cli.config.load_config()
    replace(hermes_cli.config, "_load_config_impl", lambda **_: config)
    replace(cls, "_cleanup_task_resources", lambda self, task_id: None)  # No terminal or browser was started.
    for name in ("cleanup_vm", "cleanup_browser"):
        replace(run_agent, name, lambda task_id: None)
    # These would reach for the network, which a soul does not have.
    replace(agent.usage_pricing, "fetch_endpoint_model_metadata", lambda *_, **__: {})
    replace(cls, "_ensure_lmstudio_runtime_loaded", lambda self, *_: None)
    run_agent._openrouter_prewarm_done.set()
