"""CapTP echo calls on a Unix socket: our vat beside Guile Goblins, in turns, with one client for both.

The client is `../shared/tools/captp_echo_bench.py`, or the file named as the argument. It checks every reply.
"""

import asyncio
import json
import multiprocessing
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from bridges.ocapn import conformance
from bridges.ocapn.netlayers.sockets import UnixNetlayer
from bridges.ocapn.node import Node
from bridges.ocapn.vat import Vat
from tests.support import goblins
from tests.support.bench import report
from tests.support.zoo import until

ROUNDS = 5


async def serve(path):
    async with Node(vat := Vat(), UnixNetlayer(path), locate=conformance.objects(vat).get):
        await asyncio.Event().wait()


def measure(client, path):
    return json.loads(subprocess.check_output([sys.executable, client, f"unix:{path}"]))


def main():
    client = Path(sys.argv[1]) if sys.argv[1:] else goblins.ROOT.parent / "shared/tools/captp_echo_bench.py"
    if not goblins.guile() or not client.exists():
        sys.exit(f"there is no client at {client}" if goblins.guile() else goblins.MISSING)
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "ours.sock"), Path(folder, "theirs.sock")
        multiprocessing.get_context("fork").Process(target=lambda: asyncio.run(serve(ours)), daemon=True).start()
        with goblins.running(goblins.LABORATORY, theirs, compiled=True) as guile:
            guile.stdout.readline()
            until(ours.exists)
            rounds = [[measure(client, path) for path in (ours, theirs)] for _ in range(ROUNDS)]

    def medians(figure):
        return (median(result[figure] for result in side) for side in zip(*rounds, strict=True))

    report("Calls, 64 in flight", *medians("pipelined_per_s"), "a second", least=3)
    report("Median round trip", *medians("p50_us"), "µs", most=1)


if __name__ == "__main__":
    main()
