"""What differs between machines: whether this is a qube, how its memory grows, and how one acts as root."""

import os
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

ROOT = Path("/")
_WITHOUT_SUDO = ("usr/share/whonix/marker", "usr/share/kicksecure/marker")


def is_qube(root: Path | None = None) -> bool:
    return ((root or ROOT) / "usr/share/qubes/marker-vm").exists()


def qube_name() -> str:
    """Give this qube's name in dom0. The host name is a last resort: Whonix calls every machine `host`."""
    return _output("qubesdb-read", "/name") or socket.gethostname()


def is_ballooned() -> bool:
    """Whether dom0 keeps this qube's memory at about 1.3 times what it uses, so that little is ever free."""
    return (ROOT / "run/qubes-service/meminfo-writer").exists()


def qube_maximum() -> int | None:
    """Read the MB that qmemman goes by. Where memory is plugged in later, `static-max` is only the first amount."""
    for key in ("memory/hotplug-max", "memory/static-max"):
        if (kilobytes := _output("xenstore-read", key)).isdecimal():
            return int(kilobytes) >> 10
    return None


def this_command() -> list[str]:
    """Say how to run this very installation, whatever the PATH is."""
    script = Path(sys.executable).with_name("zoo")
    return [str(script)] if script.is_file() else [sys.executable, "-P", "-m", "prime.cli.main"]


def as_root(*words: str) -> str:
    """Spell a command for the operator to run as root, in the way that this machine allows."""
    command = shlex.join(words)
    is_hardened = any((ROOT / marker).exists() for marker in _WITHOUT_SUDO)
    if "SUDO_USER" in os.environ or (shutil.which("sudo") and not is_hardened):
        return f"`sudo {command}`"
    if is_qube():
        return f"`{shlex.join(['qvm-run', '-u', 'root', '--pass-io', qube_name(), command])}` in dom0"
    return f"`sudo {command}` in the sysmaint session" if is_hardened else f"`{command}` as root"


def _output(*command: str) -> str:
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(command, capture_output=True, text=True, timeout=5, check=True).stdout.strip()
    return ""
