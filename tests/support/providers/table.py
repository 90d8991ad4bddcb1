"""One row for each provider. `gh:` is GitHub, and `H:` a path in Hermes 0.19.0."""

import base64
import json
from collections.abc import Callable
from dataclasses import dataclass

from tests.support.providers import catalogs, errors, hosted, local, messages, responses

ACCOUNT = "account-of-the-tests"


def access_token(**claims):
    """A token in the form of a JWT, as a sign-in gives. Nobody checks its signature."""
    parts = [json.dumps({"alg": "RS256", "typ": "JWT"}), json.dumps({"exp": 4102444800} | claims), "unsigned"]
    return ".".join(base64.urlsafe_b64encode(part.encode()).decode().rstrip("=") for part in parts)


@dataclass(frozen=True)
class Row:
    apis: list  # The first is the one to use.
    hermes_id: str | None
    url: str  # The real one.
    model: str
    window: int
    max_reply: int | None  # None where a larger limit is not refused.
    errors: errors.Wording
    catalog: Callable = catalogs.plain
    key: str | None = "sk-stand-in-{name}-key"
    public_catalog: bool = False  # Whether it lists its models without a key, so that a list proves no key.


# fmt: off
PROVIDERS = {
    # api-docs.deepseek.com/guides/thinking_mode; gh:mnfst/modelparams.dev/issues/29
    "deepseek": Row([hosted.DeepSeek], "deepseek", "https://api.deepseek.com/v1",
                    "deepseek-v4-pro", 1_048_576, 393_216, errors.DEEPSEEK),
    # gh:continuedev/continue/issues/11711; gh:MoonshotAI/kimi-cli/issues/1002, 2011 and 2571
    "kimi": Row([hosted.Kimi], "kimi-coding", "https://api.moonshot.ai/v1",
                "kimi-k2.6", 262_144, None, errors.KIMI, catalogs.with_window("context_length")),
    # gh:charmbracelet/crush/issues/1590; gh:editor-code-assistant/eca/issues/231; gh:jackmpcollins/magentic/issues/276;
    # gh:openai/openai-agents-python/issues/442
    "mistral": Row([hosted.Mistral], None, "https://api.mistral.ai/v1",
                   "magistral-medium-latest", 131_072, None, errors.MISTRAL,
                   catalogs.with_window("max_context_length")),
    # H:agent/agent_runtime_helpers.py; gh:anomalyco/opencode/issues/1018
    "groq": Row([hosted.Groq], None, "https://api.groq.com/openai/v1",
                "openai/gpt-oss-120b", 131_072, 65_536, errors.GROQ, catalogs.groq),
    # gh:TokenRhythm/opensquilla/issues/225; gh:mozilla-ai/any-llm/issues/1290
    "gemini": Row([hosted.Gemini], "gemini", "https://generativelanguage.googleapis.com/v1beta/openai",
                  "gemini-3.5-flash", 1_048_576, None, errors.GEMINI, catalogs.gemini),
    # openrouter.ai/docs/api/reference/errors-and-debugging
    "openrouter": Row([hosted.OpenRouter], "openrouter", "https://openrouter.ai/api/v1",
                      "anthropic/claude-sonnet-4.6", 1_000_000, None, errors.OPENROUTER, catalogs.openrouter,
                      public_catalog=True),
    # The OpenAI SDK's types/chat; gh:tailcallhq/forgecode/issues/1081
    "openai-chat": Row([hosted.OpenAI, responses.Responses], "openai-api", "https://api.openai.com/v1",
                       "gpt-5-mini", 272_000, 128_000, errors.OPENAI_CHAT),
    # The OpenAI SDK's types/responses; gh:BerriAI/litellm/pull/34569
    "openai": Row([responses.Responses, hosted.OpenAI], "openai-api", "https://api.openai.com/v1",
                  "gpt-5.6-terra", 922_000, 128_000, errors.OPENAI),
    # The Anthropic SDK's types; platform.claude.com/docs/en/models/sonnet-5/migration-guide
    "anthropic": Row([messages.Anthropic], "anthropic", "https://api.anthropic.com",
                     "claude-sonnet-5", 1_000_000, 128_000, errors.ANTHROPIC, catalogs.anthropic),
    # H:agent/anthropic_adapter.py; gh:MiniMax-AI/MiniMax-M2/issues/62; gh:djyde/ccmate-release/issues/12
    "minimax": Row([messages.MiniMax], "minimax", "https://api.minimax.io/anthropic",
                   "MiniMax-M2.7", 204_800, 196_608, errors.MINIMAX, catalogs.minimax),
    # H:plugins/model-providers/nous; H:hermes_cli/auth.py. It is taken to pass on what OpenRouter answers.
    "nous": Row([hosted.OpenRouter], "nous", "https://inference-api.nousresearch.com/v1",
                "anthropic/claude-sonnet-5", 1_000_000, None, errors.NOUS, catalogs.openrouter,
                access_token(scope="inference:invoke"), public_catalog=True),
    # H:agent/transports/codex.py; H:hermes_cli/codex_models.py; gh:RayBytes/ChatMock/issues/103
    "chatgpt": Row([responses.ChatGPT], "openai-codex", "https://chatgpt.com/backend-api/codex",
                   "gpt-5.6-terra", 272_000, None, errors.CHATGPT, catalogs.chatgpt,
                   access_token(**{"https://api.openai.com/auth": {"chatgpt_account_id": ACCOUNT}})),
    # A real llama-server, build 9222; for later builds, gh:flagdizero/jenny-android-ai-agent/issues/2
    "llama.cpp": Row([local.LlamaCpp], None, "http://127.0.0.1:8080/v1",
                     "Qwen3-8B-Q4_K_M.gguf", 32_768, None, errors.LLAMA_CPP, catalogs.llama_cpp, None,
                     public_catalog=True),
    # gh:lmstudio-ai/lmstudio-bug-tracker/issues/546; gh:firecrawl/firecrawl/issues/4512; H:agent/model_metadata.py
    "lmstudio": Row([local.LMStudio], "lmstudio", "http://127.0.0.1:1234/v1",
                    "qwen/qwen3-8b", 32_768, None, errors.LM_STUDIO, catalogs.lm_studio, None),
    # gh:ollama/ollama, docs/context-length.mdx and server/prompt.go
    "ollama": Row([local.Ollama], None, "http://127.0.0.1:11434/v1",
                  "qwen3:8b", 4096, None, errors.OLLAMA, catalogs.ollama, None),
}
# fmt: on
