import json

import pytest

from bridges.authority.credentials import pools_in
from bridges.model.catalog import known_providers
from prime.home.secrets import secret_store
from prime.importing.endpoints import HermesHome
from prime.importing.model import read_model
from prime.settings.load import load
from tests.support.providers import Provider
from zoolib.errors import UsageError

OPENAI = "OPENAI_API_KEY=key-of-openai\n"
ROUTER = "OPENROUTER_API_KEY=key-of-router\n"


@pytest.fixture
def hermes(tmp_path):
    def write(config, environment="", auth=None):
        (place := tmp_path / ".hermes").mkdir(exist_ok=True)
        (place / "config.yaml").write_text(config)
        (place / ".env").write_text(environment)
        (place / "auth.json").write_text(json.dumps(auth or {}))
        return place

    return write


@pytest.mark.parametrize(
    ("model", "environment", "url", "key"),
    [
        ("provider: openrouter", ROUTER, "https://openrouter.ai/api/v1", "key-of-router"),
        ("provider: auto", ROUTER, "https://openrouter.ai/api/v1", "key-of-router"),
        ("provider: auto", "", "https://api.openai.com/v1", "key-of-openai"),
        ("base_url: 'https://openrouter.ai/api/v1'", ROUTER, "https://openrouter.ai/api/v1", "key-of-router"),
        ("provider: auto", "OPENAI_API_KEY=sk-or-v1-old", "https://openrouter.ai/api/v1", "sk-or-v1-old"),
        ("provider: glm", "GLM_API_KEY=key-of-glm", "https://api.z.ai/api/paas/v4", "key-of-glm"),
        (
            "provider: zai",
            "ZAI_API_KEY=key-of-glm\nGLM_BASE_URL=https://glm.example/v4",
            "https://glm.example/v4",
            "key-of-glm",
        ),
        ("provider: kimi", "KIMI_API_KEY=sk-kimi-one", "https://api.kimi.com/coding", "sk-kimi-one"),
        (
            "provider: zai, base_url: 'https://openrouter.ai/api/v1'",
            "GLM_API_KEY=key-of-glm",
            "https://api.z.ai/api/paas/v4",
            "key-of-glm",
        ),
        (
            "provider: custom, base_url: 'https://api.groq.com/openai/v1'",
            "GROQ_API_KEY=key-of-groq",
            "https://api.groq.com/openai/v1",
            "key-of-groq",
        ),
        (
            "provider: custom, base_url: 'https://api.openai.com/v1'",
            ROUTER,
            "https://api.openai.com/v1",
            "key-of-openai",
        ),
        (
            "base_url: 'https://llm.example/v1', api_key: '${MINE}'",
            "MINE=my-own-key",
            "https://llm.example/v1",
            "my-own-key",
        ),
        ("provider: ollama, base_url: 'http://localhost:11434/v1'", ROUTER, "http://localhost:11434/v1", None),
        ("provider: lmstudio, base_url: 'http://127.0.0.1:1235'", "", "http://127.0.0.1:1235/v1", None),
    ],
)
def test_each_provider_gets_its_own_key_beside_an_openai_key(hermes, model, environment, url, key):
    found = read_model(hermes(f"model: {{default: m, {model}}}", OPENAI + environment))
    assert (found.choice.url, list(found.keys.values())) == (url, [[key]] if key else [])


@pytest.mark.parametrize(
    ("model", "environment", "advice"),
    [
        ("provider: openrouter", "", "OPENROUTER_API_KEY"),
        ("provider: auto, default: anthropic/claude", "", "OPENROUTER_API_KEY"),
        ("provider: deepseek", "DEEPSEEK_API_KEY=your_api_key_here", "DEEPSEEK_API_KEY"),
        ("provider: custom, base_url: 'https://api.groq.com/openai/v1'", "", "api.groq.com"),
        ("provider: openai, base_url: 'https://api.groq.com/openai/v1'", "", "api.groq.com"),
        ("provider: auto", "OPENAI_BASE_URL=https://llm.example/v1", "llm.example"),
        ("provider: openai", "OPENAI_BASE_URL=https://api.deepseek.com/v1", "api.deepseek.com"),
        ("base_url: 'https://api.openai.com.llm.example/v1'", "", "llm.example"),
        ("base_url: 'https://deepseek.example/v1'", "DEEPSEEK_API_KEY=key-of-deepseek", "deepseek.example"),
        ("base_url: 'https://api.deepseek.com/v1', api_key: '${OPENAI_API_KEY}'", "", "api.deepseek.com"),
        ("provider: anthropic", "ANTHROPIC_API_KEY=sk-ant-oat01-token", "subscription"),
        ("provider: anthropic", "CLAUDE_CODE_OAUTH_TOKEN=some-token", "subscription"),
        ("base_url: '${WHERE}/v1'", "", "WHERE"),
        ("provider: bedrock", "", "takes no API key"),
        ("provider: nowhere", "", "no provider"),
        ("provider: custom", "", "no base_url"),
        ("base_url: 'http://[oops/v1'", "", "url"),
        ("base_url: 'llm.example/v1'", "", "url"),
    ],
)
def test_a_model_without_a_key_of_its_own_fails_and_says_why(hermes, model, environment, advice):
    with pytest.raises(UsageError, match=advice) as raised:
        read_model(hermes(f"model: {{model: m, {model}}}", OPENAI + environment))
    assert "key-of" not in str(raised.value)


def test_with_every_vendors_key_at_hand_each_provider_takes_its_own_and_without_it_none(hermes):
    providers = [known for known in known_providers() if known.key_variables]
    assert len(providers) > 25
    variables = {name for known in providers for name in known.key_variables}

    def keys(provider, names):
        home = HermesHome(hermes("model: m", "".join(f"{name}=key-of-{name}\n" for name in names)))
        return home.find({"provider": provider.provider}, is_fallback=False).keys

    for known in providers:
        assert keys(known, variables) == [f"key-of-{known.key_variables[0]}"]
        assert keys(known, variables - set(known.key_variables)) == []


def test_a_named_provider_brings_its_api_its_limits_and_its_pool(hermes):
    config = """
model: {provider: "custom:My Attic", api_key: left-over-key}
agent: {reasoning_effort: ultra}
custom_providers:
  - {name: My Attic, base_url: "https://attic.example/v1", key_env: ATTIC, api_mode: anthropic_messages, model: big,
     max_output_tokens: 9000, models: {big: {context_length: 65536}}, extra_body: {top_k: 5}, extra_headers: {a: b}}
"""
    pool = [{"auth_type": "api_key", "source": "manual", "access_token": "second-key"}]
    found = read_model(hermes(config, "ATTIC=first-key", {"credential_pool": {"custom:my-attic": pool}}))
    assert {key: value for key, value in found.changes().items() if value} == {
        "url": "https://attic.example/v1",
        "name": "big",
        "api": "messages",
        "context_tokens": 65536,
        "max_tokens": 9000,
        "reasoning": "max",
        "extra": {"top_k": 5},
    }
    assert (found.keys, list(found.left)) == (
        {"https://attic.example": ["first-key", "second-key"]},
        ["model's headers"],
    )


def test_a_pool_gives_its_api_keys_and_never_a_sign_in(hermes):
    pool = [
        {"auth_type": "oauth", "access_token": "a-sign-in", "refresh_token": "its-refresh"},
        {"auth_type": "api_key", "access_token": "sk-ant-api03-pooled", "base_url": "https://api.anthropic.com"},
    ]
    auth = {"credential_pool": {"anthropic": pool}}
    found = read_model(hermes("model: {provider: claude, default: anthropic/claude-sonnet-4.6}", "", auth))
    assert (found.choice.name, found.keys) == (
        "claude-sonnet-4-6",
        {"https://api.anthropic.com": ["sk-ant-api03-pooled"]},
    )


@pytest.mark.parametrize(("provider", "name"), [("nous", "nous"), ("openai-codex", "chatgpt"), ("auto", "nous")])
def test_a_subscription_carries_its_model_and_not_its_tokens(hermes, provider, name):
    tokens = {"access_token": "an-access-token", "refresh_token": "a-refresh-token"}
    auth = {"active_provider": "nous", "providers": {provider: tokens}, "credential_pool": {provider: [tokens]}}
    found = read_model(hermes(f"model: {{provider: {provider}, default: m}}", "", auth))
    assert (found.choice.name, found.keys) == ("m", {})
    assert f"`zoo model login {name}`" in found.left["model's sign-in"]


@pytest.mark.parametrize("extra", ["{stream: false}", "{a: null}", "{token: '${MINE}'}", "[1]"])
def test_an_option_that_cannot_carry_over_costs_only_itself(hermes, extra):
    found = read_model(hermes(f"model: {{default: m, context_length: 8k, extra_body: {extra}}}", ROUTER))
    assert (set(found.left), found.choice.extra) == ({"model's extra", "model's context_tokens"}, {})


@pytest.mark.parametrize("soul", [None, "sage"])
def test_an_import_takes_the_fallbacks_and_clears_what_was_the_last_models(new_zoo, hermes, soul):
    config = """
model: {provider: deepseek, default: deepseek-chat}
providers: {attic: {api: "https://attic.example/v1", api_key: key-of-attic, extra_body: {a: {b: 1}}}}
fallback_providers: [{provider: xai, model: grok-4}, {provider: attic, model: small}]
fallback_model: {provider: openrouter, model: a/b}
"""
    table = f"souls.{soul}.model" if soul else "model"
    old = {"provider": "anthropic", "name": "old", "api": "messages", "input_price": 3.0, "extra": {"top_k": 1}}
    new_zoo.configure({f"{table}.{key}": value for key, value in old.items()})
    place = hermes(config, OPENAI + ROUTER + "DEEPSEEK_API_KEY=key-of-deepseek")
    assert "XAI_API_KEY" in new_zoo.cli("model", "import", place, *(["--soul", soul] if soul else [])).stdout
    model = load(new_zoo.home).model_for("sage")
    assert [choice.name for choice in model.chain()] == ["deepseek-chat", "small", "a/b"]
    assert (model.api, model.input_price, model.extra, model.fallbacks[0].extra) == (None, 0, {}, {"a": {"b": 1}})
    assert {(c.origin, c.soul or None, *keys) for c, keys in pools_in(secret_store(new_zoo.roots).read()).items()} == {
        ("https://api.deepseek.com", soul, "key-of-deepseek"),
        ("https://attic.example", soul, "key-of-attic"),
        ("https://openrouter.ai", soul, "key-of-router"),
    }


def test_an_imported_profile_answers_with_its_providers_key(new_zoo, hermes):
    with Provider.start("deepseek") as server:
        config = f"model: {{provider: deepseek, default: {server.model}, base_url: '{server.url}'}}"
        place = hermes(config, f"{OPENAI}DEEPSEEK_API_KEY={server.key}")
        new_zoo.cli("import", "hermes", place, "--as", "clerk")
        assert "A scripted answer." in new_zoo.up().cli("ask", "clerk", "Hello.").stdout
        assert {request.key for request in server.requests + server.visits} == {server.key}
