"""Lists each name of Hermes 0.19.0 that we replace, or use though it is private, and checks that it still stands.

The check reads Hermes' source and imports none of it, so it needs no chat platform's library.
"""

import ast
from collections.abc import Iterable, Iterator
from importlib.metadata import distribution
from pathlib import Path

VALUE = "a value"  # A variable, or an attribute that some code of its module sets.

# By module: each name with its parameters. `=` marks one that has a default.
SEAMS: dict[str, dict[str, str]] = {
    "agent.agent_init": {
        "_anthropic_client": VALUE,
        "_client_kwargs": VALUE,
        "_use_native_cache_layout": VALUE,
        "_use_prompt_caching": VALUE,
    },
    "agent.anthropic_adapter": {
        "_get_anthropic_sdk": "()",
        "_manage_thinking_signatures": "(result, base_url, model)",
        "_requires_bearer_auth": "(base_url)",
    },
    "agent.conversation_loop": {"_invalid_tool_name_error_content": "(name, valid_tool_names)"},
    "agent.error_classifier": {
        "classify_api_error": "(error, *, provider=, model=, approx_tokens=, context_length=, num_messages=)"
    },
    "agent.skill_utils": {
        "EXCLUDED_SKILL_DIRS": VALUE,
        "SKILL_SUPPORT_DIRS": VALUE,
        "extract_skill_conditions": "(frontmatter)",
        "skill_matches_platform_list": "(platforms)",
    },
    "agent.subdirectory_hints": {"SubdirectoryHintTracker.check_tool_call": "(tool_name, tool_args)"},
    "agent.tool_executor": {
        "enforce_turn_budget": "from tools.tool_result_storage",
        "maybe_persist_tool_result": "from tools.tool_result_storage",
    },
    "agent.usage_pricing": {"fetch_endpoint_model_metadata": "from agent.model_metadata"},
    "agent.web_search_provider": {"get_provider_env": "(name)"},
    "gateway.platforms.qqbot.adapter": {
        "API_BASE": "from gateway.platforms.qqbot.constants",
        "QQAdapter._http_client": VALUE,
        "QQAdapter._last_msg_id": VALUE,
        "QQAdapter._on_interaction": "async (d)",
        "QQAdapter._on_message": "async (event_type, d)",
        "QQAdapter._parse_qq_timestamp": "(raw)",
        "QQAdapter._qq_media_headers": "()",
        "QQAdapter.format_message": "(content)",
        "TOKEN_URL": "from gateway.platforms.qqbot.constants",
    },
    "gateway.platforms.whatsapp_cloud": {
        "GRAPH_API_BASE": VALUE,
        "WhatsAppCloudAdapter._api_version": VALUE,
        "WhatsAppCloudAdapter._build_message_event_from_cloud": "async (raw_message, contacts_by_waid, metadata)",
        "WhatsAppCloudAdapter._http_client": VALUE,
        "WhatsAppCloudAdapter._last_inbound_wamid_by_chat": VALUE,
    },
    "hermes_cli.auth": {"_resolve_kimi_base_url": "(api_key, default_url, env_override)"},
    "hermes_cli.config": {"_load_config_impl": "(*, want_deepcopy)"},
    "hermes_cli.plugins": {"PluginManager._discovered": VALUE},
    "hermes_logging": {"setup_logging": "(*, hermes_home=, log_level=, max_size_mb=, backup_count=, mode=, force=)"},
    "plugins.platforms.discord.adapter": {
        "DiscordAdapter._client": VALUE,
        "DiscordAdapter._dispatch_discord_message": "async (message)",
        "DiscordAdapter._run_post_connect_initialization": "async ()",
        "DiscordAdapter.format_message": "(content)",
    },
    "plugins.platforms.telegram.adapter": {
        "TelegramAdapter._bot": VALUE,
        "TelegramAdapter._handle_callback_query": "async (update, context)",
        "TelegramAdapter._handle_command": "async (update, context)",
        "TelegramAdapter._handle_location_message": "async (update, context)",
        "TelegramAdapter._handle_media_message": "async (update, context)",
        "TelegramAdapter._handle_text_message": "async (update, context)",
        "TelegramAdapter._run_post_connect_housekeeping": "async ()",
        "TelegramAdapter._send_path_degraded": VALUE,
        "discover_fallback_ips": "from plugins.platforms.telegram.telegram_network",
    },
    "plugins.web.searxng.provider": {"_searxng_url": "()"},
    "run_agent": {
        "AIAgent._api_request_payload_for_hook": "(api_kwargs)",
        "AIAgent._append_guardrail_observation": "(tool_name, function_args, function_result, *, failed)",
        "AIAgent._base_url_hostname": VALUE,
        "AIAgent._build_api_kwargs": "(api_messages)",
        "AIAgent._build_system_prompt": "(system_message=)",
        "AIAgent._cleanup_task_resources": "(task_id)",
        "AIAgent._create_openai_client": "(client_kwargs, *, reason, shared)",
        "AIAgent._dump_api_request_debug": "(api_kwargs, *, reason, error=)",
        "AIAgent._ensure_lmstudio_runtime_loaded": "(config_context_length=)",
        "AIAgent._execute_tool_calls": "(assistant_message, messages, effective_task_id, api_call_count=)",
        "AIAgent._execute_tool_calls_sequential": "(assistant_message, messages, effective_task_id, api_call_count=)",
        "AIAgent._get_transport": "(api_mode=)",
        "AIAgent._handle_max_iterations": "(messages, api_call_count)",
        "AIAgent._interruptible_api_call": "(api_kwargs)",
        "AIAgent._interruptible_streaming_api_call": "(api_kwargs, *, on_first_delta=)",
        "AIAgent._lmstudio_reasoning_options_cached": "()",
        "AIAgent._model_supports_vision": "()",
        "AIAgent._needs_thinking_reasoning_pad": "()",
        "AIAgent._ollama_supports_thinking_cached": "()",
        "AIAgent._repair_tool_call": "(tool_name)",
        "AIAgent._supports_reasoning_extra_body": "()",
        "_openrouter_prewarm_done": VALUE,
        "cleanup_browser": "from tools.browser_tool",
        "cleanup_vm": "from tools.terminal_tool",
    },
    "tools.delegate_tool": {"_get_max_concurrent_children": "()"},
    "tools.fuzzy_match": {
        "_strategy_block_anchor": "(content, pattern)",
        "_strategy_context_aware": "(content, pattern)",
        "_unicode_normalize": "(text)",
    },
    "tools.read_extract": {
        "_MAX_XLSX_COLS": VALUE,
        "_MAX_XLSX_ROWS_PER_SHEET": VALUE,
        "_cell_value": "(cell, shared, s)",
        "_col_index": "(ref)",
        "_extract_xlsx": "(path)",
        "_sheet_rows": "(xml_bytes, shared)",
    },
    "tools.registry": {"discover_builtin_tools": "(tools_dir=)"},
    "tools.tool_result_storage": {
        "enforce_turn_budget": "(tool_messages, env=, config=)",
        "maybe_persist_tool_result": "(content, tool_name, tool_use_id, env=, config=, threshold=)",
    },
}


def moved() -> Iterator[str]:
    """Say of each name that is gone, or takes other parameters, how it has changed."""
    for module in SEAMS:
        yield from moved_in(module, source_of(module))


def moved_in(module: str, source: bytes) -> Iterator[str]:
    found = dict(_definitions(ast.parse(source).body))
    for name, shape in SEAMS[module].items():
        if name not in found:
            yield f"{module}.{name} is gone"
        elif found[name] != shape:
            yield f"{module}.{name} is now {found[name]}, not {shape}"


def source_of(module: str) -> bytes:
    """Give the source of a module of Hermes, which is empty if there is no such module."""
    stem = str(distribution("hermes-agent").locate_file(module.replace(".", "/")))
    return next((path.read_bytes() for path in (Path(f"{stem}.py"), Path(stem, "__init__.py")) if path.is_file()), b"")


def _definitions(
    statements: Iterable[ast.AST], owner: str = "", *, is_local: bool = False
) -> Iterator[tuple[str, str]]:
    """Give the name and shape of all that some statements define. An attribute bears the name of its class, if any."""
    for node in statements:
        match node:
            case ast.ClassDef():
                yield from _definitions(node.body, f"{node.name}.")
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                if not is_local:
                    yield owner + node.name, _signature(node)
                yield from _definitions(node.body, owner, is_local=True)
            case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target):
                for each in target.elts if isinstance(target, ast.Tuple) else [target]:
                    if isinstance(each, ast.Attribute):
                        yield owner + each.attr, VALUE
                    elif isinstance(each, ast.Name) and not is_local:
                        yield owner + each.id, VALUE
            case ast.ImportFrom() if not is_local:
                yield from ((each.asname or each.name, f"from {node.module}") for each in node.names)
            case ast.If() | ast.Try() | ast.ExceptHandler() | ast.With() | ast.AsyncWith():
                yield from _definitions(ast.iter_child_nodes(node), owner, is_local=is_local)


def _signature(function: ast.FunctionDef | ast.AsyncFunctionDef) -> str:
    given = function.args
    positional = [each.arg for each in (*given.posonlyargs, *given.args)]
    required = len(positional) - len(given.defaults)
    names = [name if at < required else f"{name}=" for at, name in enumerate(positional) if name != "self"]
    if given.vararg or given.kwonlyargs:
        names.append(f"*{given.vararg.arg}" if given.vararg else "*")
    for each, default in zip(given.kwonlyargs, given.kw_defaults, strict=True):
        names.append(f"{each.arg}=" if default else each.arg)
    if given.kwarg:
        names.append(f"**{given.kwarg.arg}")
    return f"{'async ' if isinstance(function, ast.AsyncFunctionDef) else ''}({', '.join(names)})"
