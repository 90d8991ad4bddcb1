"""Finds the manifests of the repositories that a soul may read."""

import logging
import os
import re
from collections.abc import Collection, Iterable, Mapping

from zoolib.errors import ZooError
from zoolib.folder import Folder
from zoolib.text import one_line

MANIFEST = ".clan/manifest.yaml"
MAX_BYTES = 32 << 10
MAX_FOUND = 3
MAX_NAMES = 40

log = logging.getLogger(__name__)


def manifests(folders: Mapping[str, Folder], granted: Collection[str], prompt: str) -> dict[str, str]:
    """Read the manifests of the granted folders, and first of the folders directly in them that the prompt names."""
    names = list(dict.fromkeys(re.findall(r"\w[\w.-]*\w", prompt)))[:MAX_NAMES]
    places = [f"{place}/{name}" for place in granted for name in names] + list(granted)
    return manifests_at(folders, [f"{place}/{MANIFEST}" for place in places])


def manifests_at(folders: Mapping[str, Folder], paths: Iterable[str]) -> dict[str, str]:
    """Read the first of these manifests that exist."""
    found: dict[str, str] = {}
    for path in paths:
        root, _, rest = path.partition("/")
        if root in folders and len(found) < MAX_FOUND and _seems_there(folders[root], rest):
            try:
                found[path] = folders[root].read_text(rest, MAX_BYTES)
            except ZooError as error:
                log.warning("the manifest %s is passed over: %s", one_line(path), one_line(str(error)))
    return found


def _seems_there(folder: Folder, path: str) -> bool:
    """Check by one system call whether a file exists, which it mostly does not. `Folder` still vets the path."""
    return os.access(f"{folder.root}/{path}", os.F_OK)
