"""How each provider writes its errors: the body's shape, and a status, a code and a message for each kind.

Those that the sources in `table.py` show follow them. The others were not checked against the real provider.
"""

from collections.abc import Callable
from dataclasses import dataclass

INVALID = "invalid_request_error"


@dataclass
class Error:
    kind: str
    status: int
    code: str | None
    message: str | dict
    param: str | None
    prompt: int
    window: int
    body: object = None


@dataclass(frozen=True)
class Wording:
    shape: Callable[[Error], object]
    kinds: dict


def _openai_shape(error):
    types = {"insufficient_quota": "insufficient_quota", "rate_limit_exceeded": "tokens"}
    kind = "server_error" if error.status >= 500 else types.get(error.code, INVALID)
    return {"error": {"message": error.message, "type": kind, "param": error.param, "code": error.code}}


def _typed_shape(error):
    return {"error": {"message": error.message, "type": error.code or INVALID}}


def _deepseek_shape(error):
    return {"error": {"message": error.message, "type": error.code or INVALID, "param": None, "code": INVALID}}


def _mistral_shape(error):
    if error.status == 401:
        return {"detail": error.message}
    return {"object": "error", "message": error.message, "type": error.code or INVALID, "param": None, "code": None}


def _groq_shape(error):
    failed = {"failed_generation": '{"name": "read_file", "arguments": {'} if error.code == "tool_use_failed" else {}
    return {"error": _openai_shape(error)["error"] | failed}


def _gemini_shape(error):
    status = {404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}.get(error.status, "INVALID_ARGUMENT")
    return [{"error": {"code": error.status, "message": error.message, "status": status}}]


def _openrouter_shape(error):
    fault = {"code": error.status, "message": error.message}
    if error.kind == "moderation":
        fault["metadata"] = {"reasons": ["violence"], "flagged_input": "...", "provider_name": "Anthropic"}
    return {"error": fault}


def _anthropic_shape(error):
    fault = {"type": error.code or INVALID, "message": error.message}
    return {"type": "error", "error": fault, "request_id": "req_1"}


def _chatgpt_shape(error):
    if error.code == "usage_limit_reached":
        return {"error": {"type": error.code, "message": error.message, "plan_type": "plus", "resets_in_seconds": 9000}}
    return _openai_shape(error) if error.code or error.param else {"detail": error.message}


def _llama_shape(error):
    sizes = {"n_prompt_tokens": error.prompt, "n_ctx": error.window} if error.kind == "overflow" else {}
    return {"error": {"code": error.status, "message": error.message, "type": error.code or INVALID} | sizes}


def _ollama_shape(error):
    return {"error": {"message": error.message, "type": error.code or INVALID, "param": None, "code": None}}


_QUOTA = "You exceeded your current quota, please check your plan and billing details."
_WINDOW = "This model's maximum context length is {window} tokens. However, "
_SPLIT = "you requested {total} tokens ({prompt} in the messages, {limit} in the completion)."

OPENAI_CHAT = Wording(
    _openai_shape,
    {
        "bad_key": (401, "invalid_api_key", "Incorrect API key provided."),
        "no_credit": (429, "insufficient_quota", _QUOTA),
        "moderation": (
            400,
            "invalid_prompt",
            "Invalid prompt: it was flagged as potentially violating our usage policy.",
        ),
        "rate_limit": (429, "rate_limit_exceeded", "Rate limit reached for {model}. Please try again in {wait}s."),
        "overloaded": (503, None, "The engine is currently overloaded, please try again later."),
        "overflow": (
            400,
            "context_length_exceeded",
            "Input tokens exceed the configured limit of {window} tokens. Your messages resulted in {prompt} tokens.",
        ),
        "reply_limit": (
            400,
            "invalid_value",
            "max_tokens is too large: {limit}. This model supports at most {most} completion tokens, whereas you"
            " provided {limit}.",
        ),
        "unknown_model": (
            404,
            "model_not_found",
            "The model `{model}` does not exist or you do not have access to it.",
        ),
    },
)
_INPUT = "Your input exceeds the context window of this model. Please adjust your input and try again."
OPENAI = Wording(
    _openai_shape,
    OPENAI_CHAT.kinds
    | {
        "overflow": (400, "context_length_exceeded", _INPUT),
        "reply_limit": (
            400,
            "integer_above_max_value",
            "Invalid 'max_output_tokens': integer above maximum value. Expected a value <= {most}, but got {limit}.",
        ),
        "unknown_model": (400, "model_not_found", "The requested model '{model}' does not exist."),
    },
)
CHATGPT = Wording(
    _chatgpt_shape,
    {kind: OPENAI.kinds[kind] for kind in ("moderation", "rate_limit", "overflow")}
    | {
        "bad_key": (401, "token_expired", "Provided authentication token is expired. Please try signing in again."),
        "no_credit": (429, "usage_limit_reached", "The usage limit has been reached"),
        "overloaded": (503, "server_is_overloaded", "Our servers are currently overloaded. Please try again later."),
        "unknown_model": (400, None, "The '{model}' model is not supported when using Codex with a ChatGPT account."),
    },
)
DEEPSEEK = Wording(
    _deepseek_shape,
    {
        "bad_key": (401, "authentication_error", "Authentication Fails, Your api key: ****-key is invalid"),
        "no_credit": (402, "unknown_error", "Insufficient Balance"),
        "moderation": (400, None, "Content Exists Risk"),
        "rate_limit": (429, "rate_limit_error", "Rate Limit Reached"),
        "overloaded": (503, "service_unavailable_error", "Service is too busy."),
        "overflow": (400, None, _WINDOW + _SPLIT + " Please reduce the length of the messages or completion."),
        "reply_limit": (400, None, "Invalid max_tokens value, the valid range of max_tokens is [1, {most}]"),
        "unknown_model": (400, None, "Model Not Exist"),
        "no_images": (400, None, "Failed to deserialize the JSON body: unknown variant `image_url`, expected `text`"),
    },
)
KIMI = Wording(
    _typed_shape,
    {
        "bad_key": (401, "invalid_authentication_error", "Invalid Authentication"),
        "no_credit": (
            429,
            "exceeded_current_quota_error",
            "Your account is suspended due to insufficient balance, please recharge your account",
        ),
        "moderation": (400, "content_filter", "The request was rejected because it was considered high risk"),
        "rate_limit": (429, "rate_limit_reached_error", "Your account reached max RPM, try again after {wait} seconds"),
        "overloaded": (429, "engine_overloaded_error", "The engine is currently overloaded, please try again later"),
        "overflow": (
            400,
            None,
            "Invalid request: Your request exceeded model token limit: {window} (requested: {total})",
        ),
        "unknown_model": (404, "resource_not_found_error", "Not found the model {model} or Permission denied"),
    },
)
MISTRAL = Wording(
    _mistral_shape,
    {
        "bad_key": (401, None, "Unauthorized"),
        "rate_limit": (429, "rate_limited", "Rate limit exceeded"),
        "overloaded": (429, "service_tier_capacity_exceeded", "Service tier capacity exceeded for this model."),
        "overflow": (
            400,
            "invalid_request_invalid_args",
            "Prompt contains {prompt} tokens and 0 draft tokens, too large for model with {window} maximum context"
            " length",
        ),
        "unknown_model": (400, "invalid_model", "Invalid model: {model}"),
    },
)
GROQ = Wording(
    _groq_shape,
    {kind: OPENAI_CHAT.kinds[kind] for kind in ("rate_limit", "unknown_model")}
    | {
        "bad_key": (401, "invalid_api_key", "Invalid API Key"),
        "no_credit": (400, "blocked_api_access", "Organization has blocked API access because a spend limit was met."),
        "overloaded": (503, None, "{model} is currently over capacity. Please try again and back off exponentially."),
        "overflow": (400, "context_length_exceeded", "Please reduce the length of the messages or completion."),
        "reply_limit": (
            400,
            None,
            "`max_tokens` must be less than or equal to `{most}`, the maximum value for `max_tokens` is less than the"
            " `context_window` for this model",
        ),
        "tool_use_failed": (400, "tool_use_failed", "Failed to call a function. Please adjust your prompt."),
        "no_images": (400, None, "messages[0].content must be a string"),
    },
)
GEMINI = Wording(
    _gemini_shape,
    {
        "bad_key": (400, None, "API key not valid. Please pass a valid API key."),
        "no_credit": (
            429,
            None,
            "Your prepayment credits are depleted. Please go to AI Studio to manage your billing.",
        ),
        "rate_limit": (429, None, _QUOTA + " Quota exceeded for metric: requests per minute. Please retry in {wait}s."),
        "overloaded": (503, None, "The model is overloaded. Please try again later."),
        "overflow": (
            400,
            None,
            "The input token count ({prompt}) exceeds the maximum number of tokens allowed ({window}).",
        ),
        "unknown_model": (404, None, "models/{model} is not found for API version v1main."),
    },
)
OPENROUTER = Wording(
    _openrouter_shape,
    {
        "bad_key": (401, None, "User not found."),
        "no_credit": (402, None, "Insufficient credits. Add more using https://openrouter.ai/settings/credits"),
        "moderation": (403, None, '{model} requires moderation on Anthropic. Your input was flagged for "violence".'),
        "rate_limit": (429, None, "{model} is temporarily rate-limited upstream. Please retry shortly."),
        "overloaded": (502, None, "Provider returned error"),
        "overflow": (
            400,
            None,
            "This endpoint's maximum context length is {window} tokens. However, you requested about {total} tokens"
            " ({prompt} of text input, {limit} in the output). Please reduce the length of either one.",
        ),
        "unknown_model": (400, None, "{model} is not a valid model ID"),
    },
)
NOUS = Wording(
    lambda error: {"status": error.status, "message": error.message},
    OPENROUTER.kinds
    | {
        "bad_key": (401, None, "Your API key is invalid, blocked or out of funds."),
        "no_credit": (404, None, "Model '{model}' requires available credits. Your account balance is too low."),
        "unknown_model": (404, None, "Model '{model}' not found."),
    },
)
ANTHROPIC = Wording(
    _anthropic_shape,
    {
        "bad_key": (401, "authentication_error", "invalid x-api-key"),
        "no_credit": (400, None, "Your credit balance is too low to access the Anthropic API."),
        "moderation": (400, None, "Output blocked by content filtering policy"),
        "rate_limit": (429, "rate_limit_error", "This request would exceed your organization's rate limit."),
        "overloaded": (529, "overloaded_error", "Overloaded"),
        "overflow": (400, None, "prompt is too long: {prompt} tokens > {window} maximum"),
        "reply_limit": (
            400,
            None,
            "max_tokens: {limit} > {most}, which is the maximum allowed number of output tokens for {model}",
        ),
        "unknown_model": (404, "not_found_error", "model: {model}"),
    },
)
MINIMAX = Wording(
    _anthropic_shape,
    {
        "bad_key": (
            401,
            "authentication_error",
            "login fail: Please carry the API secret key in the 'Authorization' field of the request header",
        ),
        "no_credit": (500, "api_error", "insufficient balance (1008)"),
        "moderation": (500, "api_error", "input new_sensitive (1026)"),
        "rate_limit": (429, "rate_limit_error", "rate limit exceeded (1002)"),
        "overloaded": (529, "overloaded_error", "The server cluster is currently under high load. (2064)"),
        "overflow": (400, None, "invalid params, context window exceeds limit (2013)"),
        "reply_limit": (400, None, "invalid params, model[{model}] does not support max tokens > {most} (2013)"),
        "unknown_model": (400, None, "invalid params, unknown model '{model}' (2013)"),
    },
)
LLAMA_CPP = Wording(
    _llama_shape,
    {
        "bad_key": (401, "authentication_error", "Invalid API Key"),
        "overloaded": (503, "unavailable_error", "Loading model"),
        "overflow": (
            400,
            "exceed_context_size_error",
            "request ({prompt} tokens) exceeds the available context size ({window} tokens), try increasing it",
        ),
        "no_images": (
            500,
            "server_error",
            "image input is not supported - hint: if this is unexpected, you may need to provide the mmproj",
        ),
    },
)
LM_STUDIO = Wording(
    lambda error: {"error": error.message},
    {
        "bad_key": (401, None, "An LM Studio API token is required to make requests to this server."),
        "overflow": (
            400,
            None,
            "Trying to keep the first {prompt} tokens when context the overflows. However, the model is loaded with"
            " context length of only {window} tokens, which is not enough. Try to load the model with a larger context"
            " length, or provide a shorter input",
        ),
        "no_images": (400, None, "Model does not support images. Please use a model that does."),
    },
)
OLLAMA = Wording(
    _ollama_shape,
    {
        "overloaded": (503, "api_error", "server busy, please try again.  maximum pending requests exceeded"),
        "unknown_model": (404, "not_found_error", "model '{model}' not found"),
        "no_images": (500, "api_error", "this model is missing data required for image input"),
    },
)
