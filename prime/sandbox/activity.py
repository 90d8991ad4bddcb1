"""Tells from outside whether any program of a sandbox is alive, and whether one has run."""

import os
from pathlib import Path


def activity(keeper: int) -> object:
    """Give None if only pid 1 lives under a keeper. Else give a value that is the same later only if nothing has run.

    Every orphan falls to pid 1, so no program can hide, and the kernel counts each time that a thread stops running.
    """
    switches, found = list[object](), [keeper]
    try:
        while found:
            tasks = Path(f"/proc/{found.pop()}/task")
            for thread in os.listdir(tasks):
                found += map(int, (tasks / thread / "children").read_bytes().split())
                fields = dict(
                    line.partition(b":\t")[::2] for line in (tasks / thread / "status").read_bytes().split(b"\n")
                )
                is_running = fields[b"State"][:1] in b"RD"
                if len(switches) >= 2 and is_running:
                    return object()
                counts = fields[b"voluntary_ctxt_switches"], fields[b"nonvoluntary_ctxt_switches"]
                switches.append((thread, counts))
    except (OSError, KeyError):  # One has ended meanwhile.
        return object()
    return switches if len(switches) > 2 else None
