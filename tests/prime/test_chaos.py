import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.chaos.faults import LANES


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cc"), reason="the clock that steps needs a C compiler")
def test_nothing_is_lost_or_doubled_under_each_kind_of_fault():
    command = [sys.executable, "-m", "tests.bench.chaos", "0", "1"]  # A run needs a process of its own.
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(f" 1 {kind.replace('_', ' ')}\n" in done.stdout for lane in LANES for kind in lane.weights)
