"""Tells whether the installed code is still the code that a running Zoo was started from.

supervisord holds the old modules while souls and a restarted Prime read new ones from the disk, so the two get mixed.
"""

import hashlib
import json
import os
import sysconfig
from contextlib import suppress
from pathlib import Path

from bridges.host.paths import Home
from prime.sandbox.spec import PACKAGES, package_folder
from zoolib.folder import Folder

CHANGED = "The Zoo's code has changed since it was started, so runs may fail. Run `zoo down`, then `zoo up`."
_RECORD = "installed.json"


def record(home: Home) -> None:
    """Note the Zoo's own source, and the version of each library beside it."""
    sources = {str(folder): _digest(folder) for folder in map(package_folder, PACKAGES)}
    libraries = [str(path) for path in Path(sysconfig.get_path("purelib")).glob("*.dist-info")]
    Folder(home.run, 0o600).write(_RECORD, json.dumps([sources, libraries]).encode(), sync=False)


def has_changed(home: Home) -> bool:
    """Whether the recorded code has changed. An added library is no change. With no record, an older version runs."""
    try:
        sources, libraries = json.loads((home.run / _RECORD).read_bytes())
    except (OSError, ValueError):
        return True
    return not (all(map(os.path.exists, libraries)) and all(_digest(Path(f)) == was for f, was in sources.items()))


def _digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for file in sorted(folder.rglob("[!.]*.py")):
        with suppress(OSError):  # An installer has just removed it.
            digest.update(os.fsencode(file) + file.read_bytes())
    return digest.hexdigest()
