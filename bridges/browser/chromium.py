"""Finds what the browser needs on this machine."""

import os
import shutil

from bridges.host.extras import require_extra
from bridges.host.sandboxes import PATH
from zoolib.errors import ZooError

# The headless shell is quickest. A distribution's `chromium` is a script that reads /etc, so its program is next.
_NAMES = (
    *("chromium-headless-shell", "/usr/lib64/chromium-browser/headless_shell"),
    *("/usr/lib/chromium/chromium", "/usr/lib64/chromium-browser/chromium-browser", "chromium"),
)


def find_chromium() -> str:
    """Give the path of a Chromium that a sandbox can see, or raise an error that says what to install."""
    for name in _NAMES:
        if found := shutil.which(name, path=os.pathsep.join(PATH)):
            require_extra("browser", "playwright")
            return found
    raise ZooError(
        "the browser needs Chromium under /usr, and none is there. The operator can install the package "
        "chromium-headless-shell (Debian) or chromium-headless (Fedora); a snap or a Flatpak will not do"
    )
