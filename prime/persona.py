"""A soul's Hermes home, and the prompt that its identity files make."""

import json
import re
from pathlib import Path

from identities.folder import Folder, Missing
from identities.front_matter import FRONT_MATTER
from identities.text import cut
from prime.home import Roots
from prime.roster import BUILT_IN

MAX_FILE_BYTES = 64 << 10
MAX_INDEX_CHARS = 2000
_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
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


def share_skills(roots: Roots) -> None:
    for shipped in BUILT_IN.glob("_shared/*/SKILL.md"):
        if not Folder(roots.skills).exists(path := f"souls/{shipped.relative_to(BUILT_IN)}"):
            Folder(roots.skills).write(path, shipped.read_bytes(), sync=False)


def persona(roots: Roots, soul: str, is_scheduled: bool = False) -> str:
    """Read for each turn, so that an edit holds from the next one."""
    home = Folder(roots.hermes_home(soul))
    skill = _read(home, "SKILL.md") or _read(Folder(roots.skills), f"souls/{soul}/SKILL.md")
    sections = [
        ("", _read(home, "SOUL.md")),
        ("", _read(home, "IDENTITY.md")),
        ("", FRONT_MATTER.sub("", skill).strip()),
        ("## The index of your memories\n", cut(_read(home, "MEMORY.md"), MAX_INDEX_CHARS)),
        ("## For this scheduled run\n", _read(home, "HEARTBEAT.md") if is_scheduled else ""),
    ]
    return "\n\n".join(heading + text for heading, text in sections if text)


def standing_orders(roots: Roots, soul: str) -> str:
    return _read(Folder(roots.hermes_home(soul)), "STANDING_ORDERS.md")


def _read(folder: Folder, path: str) -> str:
    try:
        text = folder.read_text(path, MAX_FILE_BYTES)
    except Missing:
        return ""
    closed, end, rest = text.rpartition("-->")  # Among comments that never close, the search is quadratic.
    return (_COMMENT.sub("", closed + end) + rest).strip()
