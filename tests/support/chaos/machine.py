"""Disks and a wall clock that are one Zoo's alone, and that a test can make go wrong. It needs no privilege."""

import ctypes
import errno
import mmap
import os
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from prime.sandbox import linux
from tests.support.bench import go_offline
from tests.support.zoo import Zoo

_REMOUNT, _MOVE, _LAZILY, _ADOPT_ORPHANS = 32, 1 << 13, 2, 36
ROOMY = "size=4g"


class Disk:
    def __init__(self, path):
        self.path = path
        path.mkdir()
        linux.mount("tmpfs", str(path), "tmpfs", options=ROOMY)

    def unmount(self):
        ctypes.CDLL(None).umount2(bytes(self.path), _LAZILY)

    @contextmanager
    def full(self):
        """Yields a function that takes whatever room has been freed since."""
        size = shutil.disk_usage(self.path).used + (32 << 20)
        linux.mount("none", str(self.path), flags=_REMOUNT, options=f"size={size}")
        ballast = os.open(self.path, os.O_TMPFILE | os.O_WRONLY)

        def fill():
            try:
                while True:
                    os.write(ballast, bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

        try:
            fill()
            yield fill
        finally:
            os.close(ballast)
            linux.mount("none", str(self.path), flags=_REMOUNT, options=ROOMY)

    @contextmanager
    def detached(self):
        """Only its empty mount point is left."""
        (aside := self.path.with_suffix(".aside")).mkdir(exist_ok=True)
        linux.mount(str(self.path), str(aside), flags=_MOVE)
        try:
            yield
        finally:
            linux.mount(str(aside), str(self.path), flags=_MOVE)


class WallClock:
    """The time of whatever is started with `python`."""

    def __init__(self, folder):
        file, library, self.python = folder / "steps", folder / "clock.so", folder / "python"
        file.write_bytes(bytes(1 << 20))
        with file.open("r+b") as opened:
            self._steps = memoryview(mmap.mmap(opened.fileno(), 0)).cast("q")  # As clock.c lays them out.
        source = Path(__file__).with_name("clock.c")
        subprocess.run(["cc", "-shared", "-fPIC", f'-DSTEPS_FILE="{file}"', "-o", library, source], check=True)
        preload, python = map(shlex.quote, (str(library), sys.executable))
        self.python.write_text(f'#!/bin/sh\nLD_PRELOAD={preload} exec {python} "$@"\n')
        self.python.chmod(0o700)

    @property
    def offset(self):
        return self._steps[2 * self._steps[0] + 2]

    def now(self):
        return time.time() + self.offset

    def step(self, seconds):
        index = self._steps[0] + 1
        self._steps[2 * index + 1], self._steps[2 * index + 2] = time.time_ns(), self.offset + seconds
        self._steps[0] = index


class Machine:
    """Moves this process into namespaces of its own, so make it before any thread starts."""

    def __init__(self, folder):
        go_offline()
        linux.unshare(linux.NEW_MOUNT)
        linux.mount("none", "/", flags=linux.RECURSIVE | linux.PRIVATE)
        linux.prctl(_ADOPT_ORPHANS, 1)
        self.home_disk, self.shared_disk = Disk(folder / "home"), Disk(folder / "shared")
        self.clock = WallClock(folder)
        self.zoo = Zoo(folder).configure({"paths.shared_rw": str(self.shared_disk.path / "rw")})
        # supervisord starts with an environment of its own, so the library must come with the interpreter.
        launcher = f"import sys; sys.executable = {str(self.clock.python)!r}; from prime.cli.main import main; main()"
        self.zoo.command = [str(self.clock.python), "-P", "-c", launcher]

    def processes(self):
        """All that this process has started, and that those have: an orphan becomes its child."""
        return psutil.Process().children(recursive=True)
