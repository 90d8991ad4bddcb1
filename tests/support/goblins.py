"""Runs Scheme on real Guile Goblins: the copy that `.ci/setup.d/goblins.sh` unpacks, or else the system's."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples/goblins"
LABORATORY = ROOT / "tests/bridges/ocapn/laboratory.scm"
MISSING = "Guile Goblins 0.18 is not installed; on Debian, `bash .ci/setup.d/goblins.sh` unpacks a private copy"


@cache
def guile():
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    private = Path(os.environ.get("ZOO_GOBLINS") or caches / "zoo-goblins") / "guile"
    if private.exists():
        return str(private)
    system = shutil.which("guile")
    probe = [system, "-c", "(use-modules (goblins utils hashmap) (goblins ocapn netlayer websocket))"]
    return system if system and not subprocess.run(probe, capture_output=True, check=False).returncode else None


@contextmanager
def running(script, *arguments, compiled=False):
    """Goblins prints a backtrace for each call that breaks, so its errors are thrown away."""
    if not guile():
        pytest.skip(MISSING)
    command = [guile(), "--auto-compile" if compiled else "--no-auto-compile", "-L", EXAMPLES, script, *arguments]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, encoding="utf-8", bufsize=1, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()
