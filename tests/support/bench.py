"""What benchmarks share. Each prints its figure beside a baseline from the same run."""

import fcntl
import os
import socket
import struct
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from prime.sandbox import linux
from tests.support.zoo import Zoo


def go_offline():
    """Move into a network namespace that has only loopback. Call it before any thread starts."""
    uid, gid = os.geteuid(), os.getegid()
    linux.unshare(linux.NEW_NET | (linux.NEW_USER if uid else 0))
    if uid:
        for name, text in (("setgroups", "deny"), ("uid_map", f"{uid} {uid} 1"), ("gid_map", f"{gid} {gid} 1")):
            Path("/proc/self", name).write_text(text)
    with socket.socket() as handle:
        fcntl.ioctl(handle, 0x8914, struct.pack("16sH22x", b"lo", 0x1))  # Set the interface's flags: up.


@contextmanager
def scratch_zoo(model=None):
    with tempfile.TemporaryDirectory() as folder:
        zoo = Zoo(folder).configure({"budget.daily_tokens": 10**12, "oversight.max_restarts": 10_000})
        try:
            yield zoo.use(model) if model else zoo
        finally:
            zoo.down()


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def cpu_seconds(processes):
    """From the scheduler's own clock, which is finer than the ticks in /proc/PID/stat and counts ended threads."""
    return sum(time.clock_gettime((~process.pid << 3) | 2) for process in processes)


def megabytes(processes):
    return sum(process.memory_full_info().pss for process in processes) / 1e6


def report(work, ours, baseline, unit, most=None, least=None):
    ratio = ours / baseline
    goal = f"at most {most}" if most else f"at least {least}"
    verdict = "met" if (ratio <= most if most else ratio >= least) else "MISSED"
    print(f"{work}: {ours:,.3f} against {baseline:,.3f} {unit}, {ratio:.2f}x; goal {goal}x, {verdict}", flush=True)
