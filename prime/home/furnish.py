"""Makes a soul's Hermes home, with its identity files."""

import json
from pathlib import Path

from bridges.host.paths import Home, Roots
from bridges.host.persona import MAX_FILE_BYTES
from prime.settings.roster import BUILT_IN
from zoolib.folder import Folder, Missing

# The identity files beside SOUL.md, each with the comment that it starts life as.
_BLANKS = {
    "IDENTITY.md": "Facts about this soul, such as its name, voice and contacts. In every prompt.",
    "STANDING_ORDERS.md": "Rules that always hold. Given in full at the start of each conversation.",
    "HEARTBEAT.md": "Directives for scheduled runs, and for no others.",
    "MEMORY.md": "The index of memories/*.md. Its start is in every prompt, and the files are searched.",
}
IDENTITY_FILES = ("SOUL.md", *_BLANKS)
# Hermes insists that these exist.
_FOLDERS = "cron sessions logs/curator memories pairing hooks image_cache audio_cache skills plugins".split()
_CONTEXT = 65536
DUTY = "duty.py"
MAX_DUTY_BYTES = 4 << 20

# Each switch stops a probe, a download or a subprocess, or a paragraph about tools that no soul has.
HERMES_CONFIG = {
    "model": {
        "provider": "custom",
        "default": "zoo",
        "base_url": "http://bridge.invalid/v1",
        "api_key": "held-by-prime",
        "context_length": _CONTEXT,
        "ollama_num_ctx": 0,
        "supports_vision": False,
    },
    "agent": {"environment_probe": False, "coding_context": "off", "api_max_retries": 1},
    "security": {"tirith_enabled": False, "allow_lazy_installs": False},
    "tools": {"tool_search": {"enabled": "off"}},
    "auxiliary": {"title_generation": {"enabled": False}, "compression": {"context_length": _CONTEXT}},
    "compression": {"enabled": False},  # `souls.context` does it.
    "hooks": {"output_spill": {"enabled": False}},
    "memory": {"nudge_interval": 0},
    "skills": {"creation_nudge_interval": 0},
    "model_catalog": {"enabled": False},
    "curator": {"enabled": False},
    "lsp": {"enabled": False},
}


def make_hermes_home(path: Path) -> None:
    for name in _FOLDERS:
        (path / name).mkdir(0o700, parents=True, exist_ok=True)
    config = f"# Written by the Zoo at each start; edit zoo.toml instead.\n{json.dumps(HERMES_CONFIG, indent=1)}\n"
    Folder(path, 0o600).write("config.yaml", config.encode(), sync=False)


def furnish(roots: Roots, soul: str) -> None:
    """Make the soul's Hermes home, and put its identity files and SKILL.md where the operator can edit them."""
    with Folder(roots.private, 0o600).directory(f"souls/{soul}", create=True):  # Refuses a disk that is away.
        make_hermes_home(roots.hermes_home(soul))
    home, shipped = Folder(roots.hermes_home(soul), 0o600), Folder(BUILT_IN / soul)
    blanks = {name: f"<!-- {about} Comments are not sent. -->\n" for name, about in _BLANKS.items()}
    for name, blank in (blanks | {"SOUL.md": f"You are {soul}, a soul of the Zoo.\n"}).items():
        if not home.exists(name):
            home.write(name, shipped.read(name, MAX_FILE_BYTES) if shipped.exists(name) else blank.encode(), sync=False)
    if shipped.exists("SKILL.md") and not Folder(roots.skills).exists(path := f"souls/{soul}/SKILL.md"):
        Folder(roots.skills).write(path, shipped.read("SKILL.md", MAX_FILE_BYTES), sync=False)


def shown_home(home: Home, soul: str) -> Path:
    """Name the Hermes home that a soul's process sees.

    Of the real one it has only the duty. Memories, lessons and skills reach a soul through Prime, which labels them.
    """
    return home.run / "homes" / soul


def show_duty(home: Home, roots: Roots, soul: str) -> None:
    """Bring the copy of a soul's own duty up to date, so that an edit holds from the next run."""
    shown = Folder(shown_home(home, soul), 0o600)
    duty = _duty_in(Folder(roots.hermes_home(soul)))
    if duty == _duty_in(shown):
        return
    if duty is None:
        shown.remove(DUTY)
    else:
        shown.write(DUTY, duty, sync=False)


def _duty_in(folder: Folder) -> bytes | None:
    try:
        return folder.read(DUTY, MAX_DUTY_BYTES)
    except Missing:
        return None


def share_skills(roots: Roots) -> None:
    for shipped in BUILT_IN.glob("_shared/*/SKILL.md"):
        if not Folder(roots.skills).exists(path := f"souls/{shipped.relative_to(BUILT_IN)}"):
            Folder(roots.skills).write(path, shipped.read_bytes(), sync=False)
