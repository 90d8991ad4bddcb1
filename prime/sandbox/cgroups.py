"""Makes a cgroup for each sandbox, under the one that systemd has delegated to the Zoo. It touches no other."""

import os
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

MOUNT = Path("/sys/fs/cgroup")
MAIN = "zoo-main"  # Holds the Zoo's own processes, since a cgroup that bounds its children may hold none.
_BOUND = "bound-"
_CONTROLLERS = ("memory", "pids")
_PERIOD = 100_000  # Microseconds, in which a quota of CPU time is counted.


def claim() -> None:
    """Get the caller's cgroup ready for children, if it is delegated and holds this process alone."""
    with suppress(OSError, subprocess.SubprocessError):
        own = _own()
        if (own / "cgroup.procs").read_text().split() == [str(os.getpid())] and _is_delegated(own):
            (own / MAIN).mkdir(exist_ok=True)
            (own / MAIN / "cgroup.procs").write_text("0")
            (own / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in _CONTROLLERS))
            (own / "cgroup.subtree_control").write_text("+cpu")  # Apart, since a unit may not have been given it.


def claimed() -> Path | None:
    """Give the cgroup that `claim` got ready for this process, and clear away what an earlier Prime left in it."""
    with suppress(OSError):
        own = _own()
        if own.name == MAIN:  # Which `claim` makes only in a delegated one.
            root = own.parent
            for left in root.glob(f"{_BOUND}*"):
                remove(left)
            return root if set(_CONTROLLERS) <= _controllers(root) else None
    return None


def controllers_of(pid: int) -> set[str]:
    """Name the controllers with which the Zoo that has this process bounds its sandboxes."""
    with suppress(OSError):
        own = _own(pid)
        if own.name == MAIN and set(_CONTROLLERS) <= (found := _controllers(own.parent)):
            return found
    return set()


def create(root: Path, memory_mb: int, tasks: int, nice: int, cores: int | None) -> Path:
    """Make a cgroup. A process's own niceness counts only inside one, so the cgroup is given it too."""
    group = Path(tempfile.mkdtemp(prefix=_BOUND, dir=root))
    try:
        (group / "memory.max").write_text(str(memory_mb << 20))
        (group / "pids.max").write_text(str(tasks))
        with suppress(OSError):  # The file is missing where the kernel does not count swap.
            (group / "memory.swap.max").write_text("0")
        if "cpu" in _controllers(root):
            (group / "cpu.weight.nice").write_text(str(nice))
            with suppress(OSError):  # Or it has no quotas.
                (group / "cpu.max").write_text(f"{cores * _PERIOD if cores else 'max'} {_PERIOD}")
    except OSError:
        remove(group)
        raise
    return group


def count(group: Path, file: str, event: str) -> int:
    return int(dict(map(str.split, (group / file).read_text().splitlines()))[event])


def remove(group: Path) -> None:
    with suppress(OSError):  # The kernel refuses while a process is in it.
        group.rmdir()


def _controllers(root: Path) -> set[str]:
    return set((root / "cgroup.subtree_control").read_text().split())


def _own(pid: int | str = "self") -> Path:
    return MOUNT / Path(f"/proc/{pid}/cgroup").read_text().rpartition("0::/")[2].strip()


def _is_delegated(group: Path) -> bool:
    """Whether systemd says so. That its files can be written says nothing: root can write them all."""
    if f"user@{os.getuid()}.service" in group.parent.parts:  # A user's own systemd marks no cgroup, so it is asked.
        question = ["systemctl", "--user", "show", "--value", "--property=Delegate", "--", group.name]
        return subprocess.run(question, capture_output=True, timeout=10, check=True).stdout == b"yes\n"
    return "user.delegate" in os.listxattr(group) and os.getxattr(group, "user.delegate") == b"1"
