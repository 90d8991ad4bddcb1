"""The prompt that a soul's identity files make."""

import re

from bridges.host.paths import Roots
from bus.labels import NONE, Labels, private
from zoolib.folder import Folder, Missing
from zoolib.front_matter import FRONT_MATTER
from zoolib.text import cut

MAX_FILE_BYTES = 64 << 10
MAX_INDEX_CHARS = 2000
INDEX = "MEMORY.md"
MEMORIES = private("its memories")
_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)


def persona(roots: Roots, soul: str, is_scheduled: bool = False) -> str:
    return labelled_persona(roots, soul, is_scheduled)[0]


def labelled_persona(roots: Roots, soul: str, is_scheduled: bool) -> tuple[str, Labels]:
    """Build the prompt from the soul's files. They are read for each turn, so that an edit holds from the next one."""
    home = Folder(roots.hermes_home(soul))
    skill = _read(home, "SKILL.md") or _read(Folder(roots.skills), f"souls/{soul}/SKILL.md")
    index = cut(_read(home, INDEX), MAX_INDEX_CHARS)
    sections = [
        ("", _read(home, "SOUL.md")),
        ("", _read(home, "IDENTITY.md")),
        ("", FRONT_MATTER.sub("", skill).strip()),
        ("## The index of your memories\n", index),
        ("## For this scheduled run\n", _read(home, "HEARTBEAT.md") if is_scheduled else ""),
    ]
    return "\n\n".join(heading + text for heading, text in sections if text), MEMORIES if index else NONE


def standing_orders(roots: Roots, soul: str) -> str:
    return _read(Folder(roots.hermes_home(soul)), "STANDING_ORDERS.md")


def _read(folder: Folder, path: str) -> str:
    try:
        text = folder.read_text(path, MAX_FILE_BYTES)
    except Missing:
        return ""
    closed, end, rest = text.rpartition("-->")  # Among comments that never close, the search is quadratic.
    return (_COMMENT.sub("", closed + end) + rest).strip()
