"""A soul's Hermes home, and the prompt that its identity files make."""

import json
import re
from pathlib import Path

from identities.folder import Folder, Missing
from prime.home import Roots
from prime.roster import BUILT_IN

MAX_FILE_BYTES = 64 << 10
_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n.*?\n---[ \t]*\n", re.DOTALL)
# Hermes insists that these exist.
_FOLDERS = "cron sessions logs/curator memories pairing hooks image_cache audio_cache skills plugins".split()
_CONTEXT = 65536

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
    """Make the soul's Hermes home, and put its SOUL.md and SKILL.md where the operator can edit them."""
    home = roots.hermes_home(soul)
    make_hermes_home(home)
    for folder, path in ((Folder(home, 0o600), "SOUL.md"), (Folder(roots.skills), f"souls/{soul}/SKILL.md")):
        shipped = BUILT_IN / soul / Path(path).name
        if shipped.exists() and not folder.exists(path):
            folder.write(path, shipped.read_bytes(), sync=False)
    if not (home / "SOUL.md").exists():
        Folder(home, 0o600).write("SOUL.md", f"You are {soul}, a soul of the Zoo.\n".encode())


def share_skills(roots: Roots) -> None:
    for shipped in BUILT_IN.glob("_shared/*/SKILL.md"):
        if not Folder(roots.skills).exists(path := f"souls/{shipped.relative_to(BUILT_IN)}"):
            Folder(roots.skills).write(path, shipped.read_bytes(), sync=False)


def persona(roots: Roots, soul: str) -> str:
    """Read for each turn, so that an edit holds from the next one."""
    home = Folder(roots.hermes_home(soul))
    skill = _read(home, "SKILL.md") or _read(Folder(roots.skills), f"souls/{soul}/SKILL.md")
    return f"{_read(home, 'SOUL.md')}\n\n{_FRONT_MATTER.sub('', skill).strip()}".strip()


def _read(folder: Folder, path: str) -> str:
    try:
        return folder.read_text(path, MAX_FILE_BYTES).strip()
    except Missing:
        return ""
