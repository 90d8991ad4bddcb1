"""How one soul is served while another floods the Zoo: python -m tests.bench.neighbours [FLOOD...]

The witness sends a heartbeat twenty times a second, and in between reads a file and sends a signal. The baseline is
the same witness beside a soul that does nothing. A heartbeat counts as missed after 15 s of lateness by default.
"""

import json
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import psutil

from tests.support import floods
from tests.support.bench import cpu_seconds, scratch_zoo

SECONDS = 5


def peak_megabytes(pid):
    """Since the last call."""
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1000
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    return peak


def watch(zoo, flood):
    """The flooder's run is begun again if Prime ends it, as it does after 200 refusals."""
    prime, end, runs = psutil.Process(zoo.status()["prime"]["pid"]), time.monotonic() + SECONDS, []
    peak_megabytes(prime.pid)
    before = cpu_seconds([prime])
    with ThreadPoolExecutor() as pool:
        witness = pool.submit(zoo.run, "witness", flood="witness", seconds=SECONDS)
        while (left := end - time.monotonic()) > 0.2:
            runs.append(zoo.run("flooder", flood=flood, seconds=left))
    assert witness.result()["outcome"] == "ok", witness.result()["error"]
    assert all(run["outcome"] == "ok" or "stopped" in run["error"] for run in runs), runs
    return json.loads(witness.result()["reply"]), peak_megabytes(prime.pid), (cpu_seconds([prime]) - before) / SECONDS


def main(*chosen):
    with scratch_zoo() as zoo:
        floods.prepare(zoo, heap_mb=40)
        zoo.up().settle()
        print(f"{'ms, median / worst':20}{'heartbeat':>16}{'read':>16}{'signal':>16}{'Prime, MB':>12}{'CPU':>6}")
        for flood in ("quiet", *(chosen or floods.NAMES)):
            late, megabytes, share = watch(zoo, flood)
            cells = "".join(f"{f'{1000 * median(all):.1f} / {1000 * max(all):.0f}':>16}" for all in late.values())
            print(f"{flood:20}{cells}{megabytes:12.0f}{share:6.0%}", flush=True)
            zoo.call("restart", soul="flooder")
        restarted = [soul["name"] for soul in zoo.status()["souls"] if soul["restarts"]]
        assert restarted == ["flooder"], restarted


if __name__ == "__main__":
    main(*sys.argv[1:])
