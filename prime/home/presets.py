"""Makes a soul from a preset: a folder of `souls/presets/`, with the grants, limits and skill for one kind of work."""

from pathlib import Path

from bridges.host.paths import Home
from prime.home.scaffold import scaffold
from prime.sandbox.spec import package_folder
from prime.settings import edit
from prime.settings.load import load
from prime.settings.schema import Settings
from zoolib.folder import Folder

_FOLDER = package_folder("souls") / "presets"
_FILES = ("SOUL.md", "SKILL.md", "soul.toml")
_BUDGET = ("budget", "daily_tokens")


def make_soul(home: Home, settings: Settings, name: str, preset: str) -> Path:
    """Write the soul's files, and give their folder. Its own folders are made too, or no command would see them."""
    roots = settings.paths.under(home)
    folder = scaffold(settings, roots, name, {file: (_FOLDER / preset / file).read_text() for file in _FILES})
    for path in load(home).souls[name].caps.model_dump()["files"]:
        with Folder(roots.shared_rw, never_empty=True).directory(path, create=True):
            pass
    return folder


def fit_budget(home: Home, name: str) -> str:
    """Make room for the soul in the fleet's tokens, unless the operator has set those. Give what to tell them."""
    settings = load(home)
    fleet, own = settings.budget.daily_tokens, settings.souls[name].daily_tokens
    if fleet >= own:
        return ""
    if edit.is_written(home, _BUDGET):
        return (
            f"The fleet may spend {fleet:,} tokens a day, which a long job will pass. "
            f"To make room: zoo config set budget.daily_tokens {fleet + own}"
        )
    edit.change(home, {_BUDGET: fleet + own})
    return (
        f"budget.daily_tokens is now {fleet + own:,}, so that a long job fits. "
        "budget.daily_cost, and each other soul's own budget, stay as they were."
    )
