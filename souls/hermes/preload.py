"""Imports all that a soul needs, so that every soul forked afterwards shares it.

It starts no thread, leaves no file open and makes no secret.
"""

import importlib
import platform
from pathlib import Path
from types import SimpleNamespace

import souls.roster
from bridges.ocapn.handshake import SigningKey
from zoolib.startup import defer, undefer

# What Hermes imports only on first use. A test keeps the list true.
LATE_IMPORTS = """
    souls.main unittest.mock acp_adapter.edit_approval agent.agent_init
    agent.agent_runtime_helpers agent.anthropic_adapter agent.aux_accounting agent.chat_completion_helpers
    agent.conversation_loop agent.credits_tracker agent.kanban_stop agent.rate_limit_tracker
    agent.reasoning_timeouts agent.ssl_guard agent.ssl_verify agent.tool_executor agent.transports.anthropic
    agent.transports.bedrock agent.transports.chat_completions agent.transports.codex agent.turn_finalizer
    agent.verification_stop agent.verify_hooks gateway.session_context hermes_cli.moa_config
    hermes_cli.model_normalize hermes_cli.models hermes_cli.skin_engine tools.checkpoint_manager
    tools.hook_output_spill tools.schema_sanitizer tools.tool_search agent.file_safety
    tools.todo_tool souls.hermes.documents souls.hermes.patching
    souls.hermes.search
""".split()


def preload() -> None:
    _skip_what_no_soul_uses()
    for name in LATE_IMPORTS:
        importlib.import_module(name)
    for tool in importlib.import_module("souls.toolbox").soul_tools().values():
        assert tool.declared.schema  # Builds its validator too.
    importlib.import_module("providers").list_providers()
    for duty in Path(souls.roster.__file__).parent.glob("*/duty.py"):
        importlib.import_module(f"souls.roster.{duty.parent.name}.duty")
    key = SigningKey(bytes(32))  # cryptography loads its back end with the first key.
    assert key.public.verifies("", key.sign(""))
    platform.platform()  # Caches its answer, for which it starts a process; a soul cannot.
    undefer("requests")  # A duty may import any part of it.


def _skip_what_no_soul_uses() -> None:
    """Keep Hermes from importing its own tools, which would double a start. This comes before any other seam."""
    registry = importlib.import_module("tools.registry")
    assert callable(registry.discover_builtin_tools)
    vars(registry)["discover_builtin_tools"] = lambda *_: []
    plugins = importlib.import_module("hermes_cli.plugins").get_plugin_manager()
    assert plugins._discovered is False
    plugins._discovered = True  # The bundled ones serve built-in tools.
    # No terminal, browser or helper of its own is ever started, and a soul has no network.
    defer("tools.terminal_tool", cleanup_vm=_nothing, get_active_env=_nothing, is_persistent_env=_nothing)
    defer("tools.browser_tool", cleanup_browser=_nothing)
    defer("tools.file_tools", notify_other_tool_call=_nothing)
    defer("tools.approval", set_current_observability_context=_nothing, reset_current_observability_context=_nothing)
    defer("tools.process_registry", process_registry=SimpleNamespace(kill_all=_nothing))
    defer("tools.delegate_tool", _get_max_concurrent_children=lambda: 1)
    defer("requests")


def _nothing(*_: object, **__: object) -> None:
    pass
