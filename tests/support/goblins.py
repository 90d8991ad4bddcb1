"""Runs Scheme on real Guile Goblins: the copy that `.ci/setup.d/goblins.sh` unpacks, or else the system's."""

import hashlib
import subprocess
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest

from bridges.exports.console.site import SOURCE, find_guile

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples/goblins"
LABORATORY = ROOT / "tests/bridges/ocapn/laboratory.scm"
MISSING = "Guile Goblins 0.18 is not installed; on Debian, `bash .ci/setup.d/goblins.sh` unpacks a private copy"


@cache
def guile():
    found = find_guile()
    probe = [found, "-c", "(use-modules (goblins utils hashmap) (goblins ocapn netlayer websocket))"]
    return found if found and not subprocess.run(probe, capture_output=True, check=False).returncode else None


def built_console():
    """The build of today's Scheme that the set-up script keeps. Compiling takes too long for a test."""
    digest = hashlib.sha256(b"".join((SOURCE / name).read_bytes() for name in ("build.scm", "vat.scm"))).hexdigest()
    folder = Path(guile()).with_name(f"console-{digest[:16]}") if guile() else None
    if not (folder and folder.is_dir()):
        pytest.skip("the console's vat is not compiled; on Debian, `bash .ci/setup.d/goblins.sh` does that with Hoot")
    return folder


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
