"""The prompt that a soul's identity files make."""

import re

from bridges.host.paths import Roots
from zoolib.folder import Folder, Missing
from zoolib.front_matter import FRONT_MATTER
from zoolib.text import cut

MAX_FILE_BYTES = 64 << 10
MAX_INDEX_CHARS = 2000
_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)


def persona(roots: Roots, soul: str, is_scheduled: bool = False) -> str:
    """Build the prompt from the soul's files. They are read for each turn, so that an edit holds from the next one."""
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
