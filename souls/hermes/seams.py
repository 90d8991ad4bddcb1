"""Every private name of Hermes 0.19.0, and of the SDK that it pins, that we replace or touch.

Each raises if the name has moved.
"""

from collections.abc import Callable
from typing import Any

import agent.process_bootstrap
import agent.usage_pricing
import hermes_cli.config
import hermes_logging
import httpx
import run_agent
from openai import NotGiven, Omit
from openai.resources.chat.completions import completions


def replace(owner: object, name: str, value: object) -> None:
    getattr(owner, name)
    setattr(owner, name, value)


def fit(
    transport: httpx.BaseTransport,
    system_prompt: Callable[[], str],
    unknown_tool: Callable[[str], None],
    out_of_iterations: Callable[[], str],
) -> None:
    """Patch the class itself: the helpers that Hermes builds on its own would bypass a subclass."""

    def client(base_url: str = "", **_: Any) -> httpx.Client:
        return httpx.Client(transport=transport, trust_env=False)

    cls = run_agent.AIAgent
    replace(cls, "_build_keepalive_http_client", staticmethod(client))
    replace(agent.process_bootstrap, "build_keepalive_http_client", client)
    # The stock prompt describes a machine that the soul cannot see, and tells the model that a marker
    # in a tool result is the user speaking.
    replace(cls, "_build_system_prompt", lambda self, system_message=None: system_prompt())
    replace(cls, "_repair_tool_call", lambda self, name: unknown_tool(name))  # Stock runs the nearest name.
    replace(cls, "_handle_max_iterations", lambda self, *_: out_of_iterations())  # Stock pays for one more call.
    # A tape needs the calls in order. Stock runs some at once, and imports the whole MCP SDK to choose them.
    replace(cls, "_execute_tool_calls", cls._execute_tool_calls_sequential)
    replace(cls, "_dump_api_request_debug", lambda self, *_, **__: None)  # The home is read-only.
    replace(hermes_logging, "setup_logging", lambda **_: None)  # Warnings go to the soul's own log.
    # The file cannot change under us, and stock copies all of it ten times a turn.
    config = hermes_cli.config.load_config()
    replace(hermes_cli.config, "_load_config_impl", lambda **_: config)
    replace(cls, "_cleanup_task_resources", lambda self, task_id: None)  # No terminal or browser was started.
    for name in ("cleanup_vm", "cleanup_browser"):
        replace(run_agent, name, lambda task_id: None)
    replace(completions, "maybe_transform", _given)
    replace(agent.usage_pricing, "fetch_endpoint_model_metadata", lambda *_, **__: {})


def _given(request: dict[str, Any], _: object) -> dict[str, Any]:
    """Our messages are plain JSON already. The SDK would walk its type hints for each, at every call."""
    return {name: value for name, value in request.items() if not isinstance(value, NotGiven | Omit)}


def forget_home() -> None:
    """After the fork another home is mounted at the same path, so what was read from the first is stale."""
    for cache in ("_LOAD_CONFIG_CACHE", "_RAW_CONFIG_CACHE", "_LAST_EXPANDED_CONFIG_BY_PATH"):
        getattr(hermes_cli.config, cache).clear()
