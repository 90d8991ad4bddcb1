"""The checks that run before a command, so that it cannot harm a home by accident."""

import os
from contextlib import suppress
from typing import TYPE_CHECKING

from bridges.host.paths import Home
from prime.cli.home import roots_of
from zoolib.errors import UsageError

if TYPE_CHECKING:
    pass


def require_owner(home: Home) -> None:
    """Refuse root in another user's home, where each file that it wrote would be closed to that user."""
    if os.geteuid() != 0:
        return
    nearest = next(path for path in (home.settings_file, home.root, *home.root.parents) if os.path.exists(path))
    owner = nearest.stat().st_uid
    if owner != 0 and (nearest.is_relative_to(home.root) or str(owner) == os.environ.get("SUDO_UID")):
        import pwd

        name = f"'#{owner}'"
        with suppress(KeyError):
            name = pwd.getpwuid(owner).pw_name
        raise UsageError(
            f"{nearest} belongs to {name}, who could not open what root wrote there. "
            f"Run this as that user: without sudo, or with `sudo -u {name}`"
        )


def guard_mount_points(home: Home) -> None:
    """Keep this process from writing into a root whose disk is away.

    One file in an empty mount point would make it pass for the disk, and the Zoo would start afresh there.
    """
    from prime.home import disks
    from zoolib.folder import Folder

    with suppress(UsageError, OSError, ValueError):  # A command that needs the roots says what is wrong with them.
        Folder.guarded.update(disks.away(home, roots_of(home)).values())
