"""Reads the model's endpoint and key from an existing Hermes home, without importing Hermes or changing the home."""

import io
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from bridges.credentials import origin_of
from identities.errors import UsageError, ZooError
from identities.yaml_text import parse_yaml
from prime.settings.paths import read

# Hermes knows these by name, so their homes give no URL.
_PROVIDERS = {
    "openrouter": ("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "openai": ("https://api.openai.com/v1", "OPENAI_API_KEY"),
    "anthropic": ("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
    "deepseek": ("https://api.deepseek.com/v1", "DEEPSEEK_API_KEY"),
}


@dataclass(frozen=True)
class ImportedModel:
    url: str
    name: str
    key: str | None = field(repr=False)


def read_yaml(file: Path) -> object:
    text = read(file)
    try:
        return parse_yaml(text)
    except ZooError as error:
        raise UsageError(f"{file}: {error}") from None


def read_config(hermes_home: Path) -> dict[str, Any]:
    found = read_yaml(file := hermes_home / "config.yaml")
    if not isinstance(found, dict):
        raise UsageError(f"{file} is missing or empty; name a Hermes home, or use `zoo model set`")
    return found


def read_environment(hermes_home: Path) -> dict[str, str]:
    text = read(file := hermes_home / ".env")
    if re.search(r"(?<![^\S\n])[^\S\n]{500}", text):  # dotenv's time grows with the square of such a run.
        raise UsageError(f"{file} has 500 spaces in a row; remove them")
    found = dotenv_values(stream=io.StringIO(text), interpolate=False)
    return {name: value for name, value in found.items() if value}


def read_model(hermes_home: Path) -> ImportedModel:
    model, environment = read_config(hermes_home).get("model"), read_environment(hermes_home)
    model = model if isinstance(model, dict) else {"default": model}

    def setting(name: str) -> str:
        return re.sub(r"\$\{(\w+)\}", lambda match: environment.get(match[1], ""), str(model.get(name) or ""))

    provider = setting("provider").strip().lower() or "auto"
    if provider == "auto" and "OPENROUTER_API_KEY" in environment:
        provider = "openrouter"
    url = setting("base_url") or _PROVIDERS.get(provider, [environment.get("OPENAI_BASE_URL")])[0]
    name = setting("default") or setting("model")
    if not (url and name):
        raise UsageError(f"{hermes_home} names no OpenAI-compatible URL and model; use `zoo model set`")
    variable = next((var for known, var in _PROVIDERS.values() if origin_of(url) == origin_of(known)), "")
    return ImportedModel(url, name, setting("api_key") or environment.get(variable))
