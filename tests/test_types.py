"""Each name that crosses between services or processes is checked by mypy at both ends."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# The file, a name in it, and a file in which mypy must then find fault with the name.
RENAMES = [
    ("bridges/model/service.py", "def ", "require_usable", "bridges/delegate/service.py"),
    ("prime/runs/ask.py", "def ", "ask", "prime/wiring.py"),
    ("prime/control/api.py", "def ", "run_duty", "prime/cli/commands/runs.py"),
    ("prime/supervision/fleet.py", "def ", "pid_of", "prime/wiring.py"),
    ("souls/work.py", 'order["', "has_model", "souls/work.py"),
    ("prime/runs/briefing.py", '"', "lesson_tokens", "prime/runs/briefing.py"),
    ("bridges/host/status.py", "    ", "healthy", "prime/cli/status_screen.py"),
    ("bridges/host/messages.py", "    ", "missed", "prime/cli/commands/runs.py"),
]


@pytest.mark.slow
def test_a_breaking_rename_fails_mypy(tmp_path):
    if (ROOT / ".mypy_cache").is_dir():
        shutil.copytree(ROOT / ".mypy_cache", tmp_path / "cache")
    command = [sys.executable, "-m", "mypy", "--cache-dir", tmp_path / "cache"]
    for file, before, name, _ in RENAMES:
        source = (ROOT / file).read_text()
        assert before + name in source
        (shadow := tmp_path / name).write_text(source.replace(before + name, f"{before}{name}_renamed"))
        command += ["--shadow-file", file, shadow]
    faults = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False).stdout.splitlines()
    for *_, name, noticed_in in RENAMES:
        assert any(fault.startswith(noticed_in) and f'"{name}' in fault for fault in faults), name
