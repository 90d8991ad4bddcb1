"""What each provider says about its models. Each function maps a server to its pages, by method and whole path."""

from tests.support.providers.api import CREATED

TRAINED_WINDOW = 40960  # A local model's own window, which is not the one that it is served with.


def _listing(server, describe=lambda name: {}):
    models = [{"id": name, "object": "model", "created": CREATED, "owned_by": server.name} for name in server.models]
    return {"object": "list", "data": [model | describe(model["id"]) for model in models]}


def plain(server):
    return {f"GET {server.base}/models": _listing(server)}


def with_window(field):
    return lambda server: {f"GET {server.base}/models": _listing(server, lambda name: {field: server.window})}


def groq(server):
    sizes = {"active": True, "context_window": server.window, "max_completion_tokens": server.max_reply}
    return {f"GET {server.base}/models": _listing(server, lambda name: sizes)}


def gemini(server):
    return {f"GET {server.base}/models": _listing(server, lambda name: {"id": f"models/{name}"})}


def openrouter(server):
    fields = {"input": "prompt", "cached": "input_cache_read", "written": "input_cache_write"}
    facts = {
        "context_length": server.window,
        "architecture": {"input_modalities": ["text", "image"], "output_modalities": ["text"]},
        "pricing": {fields.get(name, name): f"{price / 1e6:.8f}" for name, price in server.apis[0].prices.items()},
        "top_provider": {"context_length": server.window, "max_completion_tokens": 128_000, "is_moderated": True},
        "supported_parameters": ["include_reasoning", "max_tokens", "reasoning", "tool_choice", "tools"],
    }
    return {f"GET {server.base}/models": {"data": [{"id": name, "name": name} | facts for name in server.models]}}


def _claude_pages(server, **facts):
    facts |= {"type": "model", "created_at": "2026-06-01T00:00:00Z"}
    models = [{"id": name, "display_name": name} | facts for name in server.models]
    page = {"data": models, "has_more": False, "first_id": models[0]["id"], "last_id": models[-1]["id"]}
    path = f"GET {server.base}/v1/models"
    return {path: page} | {f"{path}/{model['id']}": model for model in models}


def anthropic(server):
    return _claude_pages(server, max_input_tokens=server.window, max_tokens=server.max_reply)


def minimax(server):
    return _claude_pages(server)


def chatgpt(server):
    facts = {"context_window": server.window, "visibility": "list", "supported_in_api": True, "priority": 1}
    return {f"GET {server.base}/models": {"models": [{"slug": name} | facts for name in server.models]}}


def llama_cpp(server):
    meta = {"n_ctx": server.window, "n_ctx_train": TRAINED_WINDOW}
    listing = _listing(server, lambda name: {"owned_by": "llamacpp", "meta": meta})
    listing["models"] = [{"name": name, "model": name, "capabilities": ["completion"]} for name in server.models]
    properties = {
        "default_generation_settings": {"params": {}, "n_ctx": server.window},
        "total_slots": 1,
        "model_alias": server.model,
        "modalities": {"vision": False, "audio": False},
        "chat_template_caps": {"supports_tools": True, "supports_tool_calls": True},
    }
    return {
        "GET /v1/models": listing,
        "GET /models": listing,
        "GET /props": properties,
        "GET /health": {"status": "ok"},
    }


def lm_studio(server):
    name, most = server.model, {"type": "llm", "max_context_length": TRAINED_WINDOW}
    older = {"id": name, "object": "model", "state": "loaded", "loaded_context_length": server.window}
    newer = {"key": name, "loaded_instances": [{"id": name, "config": {"context_length": server.window}}]}
    return plain(server) | {
        "GET /api/v0/models": {"object": "list", "data": [older | most]},
        "GET /api/v1/models": {"models": [newer | most]},
    }


def ollama(server):
    """Only `/api/ps` has the window in use, and only while the model is loaded."""
    model = {"name": server.model, "model": server.model, "details": {"format": "gguf", "family": "qwen3"}}
    shown = {
        "parameters": "temperature 0.6",
        "model_info": {"general.architecture": "qwen3", "qwen3.context_length": TRAINED_WINDOW},
        "capabilities": ["completion", "tools", "thinking"],
    }
    return plain(server) | {
        "GET /api/version": {"version": "0.17.0"},
        "GET /api/tags": {"models": [model]},
        "GET /api/ps": {"models": [model | {"context_length": server.window}] if server.loaded else []},
        "POST /api/show": shown,
    }
