"""Says what lastingly cures a machine that refuses namespaces, a closed disk, or a key that others can read."""

import getpass
import os
import re
import shlex
from contextlib import suppress
from pathlib import Path

from prime.home import machine

_MODELESS = {"exfat", "vfat", "msdos", "ntfs", "fuseblk"}  # The last is NTFS or exFAT through FUSE.
_SWITCHES = {"user.max_user_namespaces": 10000, "kernel.unprivileged_userns_clone": 1}  # Each refuses at 0.
_SYSCTL_FILE = "/etc/sysctl.d/zoo.conf"  # The last name wins, and Kicksecure's 990-… would follow a 99-….


def for_namespaces() -> str:
    """Name the cure for the switch that refuses user namespaces on this machine."""
    if off := switches_off():
        where = f"the template's {_SYSCTL_FILE}" if machine.is_qube() else _SYSCTL_FILE
        then = "restart the qube" if machine.is_qube() else f"run {machine.as_root('sysctl', '--system')}"
        lines = " and ".join(f"the line `{line}`" for line in off)
        cure = f"To allow user namespaces, for every program, put {lines} in {where}, and {then}"
    elif needs_apparmor_profile():
        cure = f"AppArmor wants a profile for it: run {machine.as_root(*machine.this_command(), 'deploy', 'apparmor')}"
    else:
        cure = "Allow unprivileged user namespaces in the container or the unit that it runs in"
    return f"{cure}. Or accept unconfined souls, with `zoo up --no-sandbox`."


def switches_off() -> list[str]:
    """List the sysctl lines that this machine lacks."""
    return [f"{name}={value}" for name, value in _SWITCHES.items() if _sysctl(name) == "0"]


def needs_apparmor_profile() -> bool:
    """Whether only programs with a profile may use user namespaces, as on Ubuntu since 24.04."""
    return _sysctl("kernel.apparmor_restrict_unprivileged_userns") == "1"


def for_closed(folder: Path) -> str | None:
    """Say why this user cannot write a folder, or make it, and what to do. None if that can be done."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    if not nearest.is_dir():
        return f"{nearest} is a file, where a folder should be. Move it, or name another folder in the settings"
    if os.access(nearest, os.W_OK | os.X_OK):
        return None
    if os.statvfs(nearest).f_flag & os.ST_RDONLY:
        return f"{folder} is on a disk that is mounted read-only. Mount it for writing"
    if cure := _mount_options(nearest):
        return f"{folder} is closed to you. {cure}"
    user = getpass.getuser()
    if nearest.stat().st_uid == os.geteuid():
        return f"{nearest} is closed to you. Run `chmod u+rwx {shlex.quote(str(nearest))}`"
    if nearest != folder and os.access(nearest, os.X_OK):
        return f"{folder} cannot be made. Run {machine.as_root('install', '-d', '-o', user, str(folder))}"
    if nearest == folder and _is_unused(folder):
        chown = machine.as_root("chown", f"{user}:", str(folder))
        return f"{folder} belongs to another user, as a new disk does. Run {chown}"
    return f"{nearest} belongs to another user. Have its owner open it to you, or name another folder in the settings"


def for_open(file: Path) -> str:
    """Say how to close a file to other users."""
    return _mount_options(file) or "Run chmod 600 on it"


def _is_unused(folder: Path) -> bool:
    """Whether a folder is as empty as a new disk. One such as /srv, which others use, must keep its owner."""
    with suppress(OSError):
        return all(entry.name == "lost+found" for entry in folder.iterdir())
    return False


def _mount_options(path: Path) -> str | None:
    """Name the cure on a file system that keeps no owners or modes, where chown and chmod do nothing."""
    point, kind = _mount_of(path)
    if kind not in _MODELESS:
        return None
    return (
        f"Its disk ({kind}) keeps no modes: mount {point} with `uid={os.geteuid()},gid={os.getegid()},umask=077`, "
        "in /etc/fstab or whatever mounts it at boot, or use an ext4 disk"
    )


def _mount_of(path: Path) -> tuple[Path, str]:
    """Give the mount point and the file system of a path. A later mount covers an earlier one."""
    real, found = path.resolve(), (Path("/"), "")
    with suppress(OSError):
        for line in os.fsdecode((machine.ROOT / "proc/self/mounts").read_bytes()).split("\n")[:-1]:
            _, escaped, kind, *_ = line.split(" ")
            point = Path(re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), escaped))
            if real.is_relative_to(point) and point.is_relative_to(found[0]):
                found = point, kind
    return found


def _sysctl(name: str) -> str:
    with suppress(OSError):
        return (machine.ROOT / "proc/sys" / name.replace(".", "/")).read_text().strip()
    return ""
