"""Checks that the memory that the Zoo may have is enough for its fleet."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from prime.home.machine import is_qube, qube_maximum
from prime.settings.schema import Settings

if TYPE_CHECKING:
    from prime.doctor.examine import Findings

# The first two follow from docs/performance.md. The others are allowances.
HOST_MB = 150  # Prime and the fork server.
SOUL_MB = 25
WORKER_MB = 80  # A chat adapter, an MCP client or the fediverse listener.
BROWSER_MB = 400


@dataclass(frozen=True)
class Bound:
    """Something that bounds the Zoo's memory, in MB."""

    size: int
    name: str
    fix: str


def check_memory(settings: Settings, pid: int | None, root: Path = Path("/")) -> "Findings":
    """Judge by the tightest bound. The cgroup is that of the running Zoo, `pid`, and else this command's."""
    idle, busy = _needs(settings)
    info = {name: int(kb) >> 10 for name, kb, *_ in map(str.split, (root / "proc/meminfo").read_text().splitlines())}
    total, others = info["MemTotal:"], max(0, info["MemTotal:"] - info["MemAvailable:"] - (idle if pid else 0))
    machine = Bound(total, "this machine has", "add memory")
    needs = f"this fleet needs about {idle:,} MB when idle and {busy:,} MB at work, and its commands more"
    if is_qube(root):  # Its total is only about 1.3 times what it uses just now.
        maximum, fix = qube_maximum(), "raise it in dom0 with `qvm-prefs QUBE maxmem MB`"
        if maximum is None and total - others < busy:
            yield "warning", f"{needs}. This qube's maximum cannot be read; see it in dom0: `qvm-prefs QUBE maxmem`"
            return
        machine = Bound(maximum, "this qube may grow to", fix) if maximum else machine
    bound = min([machine, *_cgroup_bounds(root, pid)], key=lambda each: each.size)
    text = f"{bound.name} {bound.size:,} MB; {needs}"
    if bound.size < busy:
        yield "fault" if bound.size < idle else "warning", f"{text}. Switch souls off, or {bound.fix}"
    elif machine.size - others < busy:
        yield "warning", f"{text}. Other programs use {others:,} of the {machine.size:,} MB; end some, or {machine.fix}"
    else:
        yield "ok", text


def _needs(settings: Settings) -> tuple[int, int]:
    """Estimate the MB with only what is always up, and with every soul awake."""
    souls = settings.fleet.values()
    awake, workers = sum(soul.tier == 1 for soul in souls), len(settings.gateway.platforms)
    idle = HOST_MB + SOUL_MB * awake + WORKER_MB * (workers + bool(settings.activitypub.actors))
    browsers = min(sum(bool(dict(soul.caps)["browser"]) for soul in souls), settings.oversight.max_runs)
    servers = len(settings.mcp.servers)
    return idle, idle + SOUL_MB * (len(souls) - awake) + WORKER_MB * servers + BROWSER_MB * browsers


def _cgroup_bounds(root: Path, pid: int | None) -> list[Bound]:
    """List the limits of a process's cgroup and of all above it, in either version of cgroups."""
    files = {"": ["memory.max", "memory.high"], "memory": ["memory.limit_in_bytes"]}
    membership, bounds = root / f"proc/{pid or 'self'}/cgroup", []
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controller, name = line.split(":", 2)
        own = Path(name.lstrip("/"))
        for group in (own, *own.parents):
            for file in files.get(controller, ()):
                with suppress(OSError, ValueError):  # It is absent, or says "max".
                    size = int((root / "sys/fs/cgroup" / controller / group / file).read_text()) >> 20
                    fix = "raise that unit's MemoryMax and MemoryHigh, or the container's limit"
                    bounds.append(Bound(size, f"the cgroup {'/' / group} allows", fix))
    return bounds
