"""Run as root, this executes its arguments as nobody.

Root's interpreter or checkout may lie in a folder that nobody else can enter. In a mount namespace of this
process alone, such a folder is replaced by one that holds only what the Zoo needs.
"""

import os
import sys
from pathlib import Path

from prime.sandbox import linux

NOBODY = 65534


def main():
    packages = [folder for folder in sys.path if folder.endswith("site-packages")]
    needed = {Path(path) for path in (sys.prefix, sys.base_prefix, Path(__file__).parents[2], *packages)}
    linux.unshare(linux.NEW_MOUNT)
    linux.mount("none", "/", flags=linux.RECURSIVE | linux.PRIVATE)
    for path, descriptor in [(path, os.open(path, os.O_PATH)) for path in sorted(needed)]:
        for folder in reversed(path.parents):
            if folder.exists() and not folder.stat().st_mode & 0o001:
                linux.mount("tmpfs", str(folder), "tmpfs", options="mode=755")
        if not path.exists():
            path.mkdir(parents=True)
            linux.mount(f"/proc/self/fd/{descriptor}", str(path), flags=linux.BIND | linux.RECURSIVE)
    os.chdir("/")
    os.setgroups([])
    os.setgid(NOBODY)
    os.setuid(NOBODY)
    os.execv(sys.argv[1], sys.argv[1:])


if __name__ == "__main__":
    main()
