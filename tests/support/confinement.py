"""Looks from outside at what a process of a test's own Zoo holds."""

import os
from contextlib import suppress
from pathlib import Path

import pytest


def in_memory(process, texts):
    """Give those of the texts that are anywhere in the writable memory of a process."""
    found = set()
    try:
        memory = os.open(f"/proc/{process.pid}/mem", os.O_RDONLY)
    except PermissionError:
        pytest.skip("this kernel does not let a test read the memory of its Zoo")
    for line in Path(f"/proc/{process.pid}/maps").read_text().splitlines():
        span, mode = line.split()[:2]
        start, end = (int(bound, 16) for bound in span.split("-"))
        with suppress(OSError):
            block = os.pread(memory, end - start, start) if mode.startswith("rw") else b""
            found |= {text for text in texts if text.encode() in block}
    os.close(memory)
    return found


def sees(process, path):
    return Path(f"/proc/{process.pid}/root{path}").exists()


def is_offline(process):
    return os.readlink(f"/proc/{process.pid}/ns/net") != os.readlink("/proc/self/ns/net")
