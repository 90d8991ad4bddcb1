"""Tells a root whose disk is away from one that is merely new, so that nothing is written into a mount point.
Also tells when a disk is too full to run on.

A root is away if it is missing or empty, and either it held the Zoo's files before, or it lies where disks are
mounted and none is.
"""

import json
import os
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from bridges.host.paths import Home, Roots
from prime.home import losses, remedies
from zoolib.errors import ZooError
from zoolib.folder import Folder

MOUNT_AREAS = (Path("/media"), Path("/mnt"), Path("/run/media"))
SHARED = ("shared_ro", "shared_rw")  # The Zoo runs on without these two.
VITAL = ("private", "kapnet")  # Nothing can make these again.
_NEVER_EMPTY = ("kapnet", "private", "shared_rw", "skills")
ROOM_TO_RUN = 256 << 10  # With fewer bytes free Prime stops, while it can still put its runs back in their queues.
ROOM_TO_START = 1 << 20


class DiskAway(ZooError):
    """A root's disk is not attached, or not open to this user. Waiting may cure that."""


def is_unmounted(path: Path) -> bool:
    """Whether `path` is bare, and on the same file system as the mount area around it."""
    real = path.resolve()
    area = next((area for area in MOUNT_AREAS if real.is_relative_to(area.resolve())), None)
    return area is not None and _is_bare(real) and _device(real) == _device(area)


def away(home: Home, roots: Roots) -> dict[str, Path]:
    known = _known(home)

    def is_away(name: str, path: Path) -> bool:
        if name not in VITAL and home.root in path.parents and not os.path.lexists(path):
            return False  # Its disk is the home's, so it was removed on purpose.
        if known.get(name) == str(path) and (_is_bare(path) if name in _NEVER_EMPTY else not _lies_ready(path)):
            return True
        return is_unmounted(path) and not path.is_relative_to(home.root)

    found = {name: path for name, path in vars(roots).items() if is_away(name, path)}
    return {name: path for name, path in vars(roots).items() if any(map(path.is_relative_to, found.values()))}


def require(home: Home, roots: Roots, *, ignoring: Collection[str] = SHARED) -> None:
    for name, path in away(home, roots).items():
        if name not in ignoring:
            raise DiskAway(describe(name, path))


def require_open(roots: Roots, names: Collection[str] = VITAL) -> None:
    """Refuse a root that this user may not write, such as a new disk, which is root's."""
    if faults := [fault for name in names if (fault := remedies.for_closed(getattr(roots, name)))]:
        raise DiskAway(". ".join(faults))


def mounted_elsewhere(path: Path) -> Path | None:
    """Find a bare folder's disk in another mount area: Fedora has /run/media/user where Debian has /media/user."""
    places = (other / path.relative_to(area) for area in MOUNT_AREAS if area in path.parents for other in MOUNT_AREAS)
    attached = (place for place in places if os.path.isdir(place) and not is_unmounted(place))
    return next(attached, None) if is_unmounted(path) else None


def hint_of_other_place(name: str, path: Path) -> str:
    other = mounted_elsewhere(path)
    return f". If it is the one at {other}, set paths.{name} to that" if other else ""


def lack_of_room(home: Home, roots: Roots, needed: int = ROOM_TO_START) -> str | None:
    """Say what to tell the operator, if a disk that Prime cannot do without is full."""
    for path in (home.root, roots.private):
        if is_full(path, needed):
            return f"no space is left on the disk of {path}. Free some, and the Zoo goes on by itself"
    return None


def is_full(path: Path, needed: int = ROOM_TO_RUN) -> bool:
    """Whether a disk lacks blocks or inodes. A file system that counts neither reports none, and is not full."""
    try:
        disk = os.statvfs(path)
    except OSError:
        return False
    free = (disk.f_bavail if os.geteuid() else disk.f_bfree) * disk.f_frsize
    return bool((disk.f_blocks and free < needed) or (disk.f_files and not disk.f_favail))


def wait(home: Home, roots: Roots, tell: Callable[[str], None], each_second: Callable[[str], None]) -> None:
    """Wait until no vital disk or file is gone, and there is room.

    Both callbacks are given the reason, and `tell` only when it is new.
    """
    told = ""
    while why := _obstacle(home, roots):
        with suppress(OSError, ZooError):  # A full disk takes no message.
            each_second(text := f"The Zoo waits: {why}.")
            if text != told:
                tell(told := text)
        time.sleep(1)


def describe(name: str, path: Path) -> str:
    return (
        f"{path} (paths.{name}) is missing or empty, so its disk seems to be away. "
        "Attach it, restore a backup, or run `zoo init --new-disk` to start that folder afresh"
        f"{hint_of_other_place(name, path)}"
    )


def is_known(home: Home, roots: Roots, name: str) -> bool:
    return _known(home).get(name) == str(getattr(roots, name))


def remember(home: Home, roots: Roots, present: Collection[str]) -> None:
    before = _known(home)
    known = before | {name: str(getattr(roots, name)) for name in present}
    if known != before:
        home.cache.mkdir(0o700, exist_ok=True)
        Folder(home.cache, 0o600).write(home.known_roots.name, json.dumps(known).encode())


def _obstacle(home: Home, roots: Roots) -> str | None:
    try:
        require(home, roots)
        require_open(roots)
        losses.require_whole(roots)
    except (DiskAway, losses.Lost) as error:
        return str(error)
    return lack_of_room(home, roots)


def _known(home: Home) -> dict[str, str]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(home.known_roots.read_bytes()))
    return {}


def _is_bare(path: Path) -> bool:
    try:
        with os.scandir(path) as entries:
            return next(entries, None) is None
    except PermissionError:
        return False  # Its disk is there. Whoever opens it reports the rest.
    except OSError:
        return True


def _lies_ready(path: Path) -> bool:
    """Whether a root that may be empty or removed is there, or else the folder around it."""
    return os.path.isdir(path) or not _is_bare(path.parent)


def _device(path: Path) -> int:
    return next(os.stat(folder).st_dev for folder in (path, *path.parents) if os.path.exists(folder))
