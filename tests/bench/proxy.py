"""What the proxy costs: a soul clones 200 MB over HTTPS with a secret attached, beside git by itself.

Meanwhile Prime's resident memory is sampled, and an event hook logs when each of the soul's heartbeats is served.
"""

import json
import os
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import pairwise
from pathlib import Path

import psutil

from tests.support.bench import cpu_seconds, report, scratch_zoo, seconds
from tests.support.forge import TOKEN, Forge, git

MEGABYTES, ROUNDS, BEAT_SECONDS = 200, 3, 0.5
FLAT = 1.1  # Times the memory before. A proxy that held a twentieth of the clone would exceed that.
ON_TIME = 1.5  # Times the interval. Prime gives a soul up at 2.5.
DUTY = """
    def run(work):
        done = work.call("shell_run", command=work.request["command"], seconds=250)
        assert done["status"] == 0, done
    """


def watched(zoo, prime, command):
    """Run a command. Give when it began and ended, and the most memory that Prime had meanwhile."""
    memory = [prime.memory_info().rss]
    with ThreadPoolExecutor() as pool:
        began, running = time.time(), pool.submit(zoo.run, "cloner", command=command)
        while wait([running], 0.02).not_done:
            memory.append(prime.memory_info().rss)
    assert running.result()["outcome"] == "ok", running.result()["error"]
    return began, time.time(), max(memory) / 1e6


def gaps(log, spans):
    """List the times between the soul's heartbeats in these spans, and from the last in each to its end."""
    events = map(json.loads, log.read_text().splitlines())
    beats = [event["timestamp"] for event in events if event["soul"] == "cloner"]
    moments = ([began, *(beat for beat in beats if began < beat < ended), ended] for began, ended in spans)
    return [later - earlier for each in moments for earlier, later in pairwise(each)]


def main():
    with tempfile.TemporaryDirectory() as folder, Forge(Path(folder)) as forge, scratch_zoo() as zoo:
        bare = forge.repository("big", {str(n): os.urandom(1_000_000) for n in range(MEGABYTES)})
        git(bare, "-c", "pack.compression=0", "repack", "-adq", "--window=0")
        zoo.environment["SSL_CERT_FILE"] = str(forge.certificate)
        hook = {"events": ["heartbeat"], "action": "log", "path": "beats.jsonl"}
        zoo.configure({"oversight.heartbeat_seconds": BEAT_SECONDS, "hooks": [hook]})
        zoo.up().add_soul("cloner", DUTY, f'[caps]\nshell = true\napprove = []\nnetwork = ["{forge.host}"]')
        zoo.cli("secrets", "set", "forge", "--host", forge.host, input=TOKEN)
        prime = psutil.Process(zoo.status()["prime"]["pid"])
        *_, idle = watched(zoo, prime, f"git ls-remote https://{forge.host}/big.git")
        direct, spans, memory, before = [], [], [], cpu_seconds([prime])
        for _ in range(ROUNDS):
            with tempfile.TemporaryDirectory(dir="/dev/shm") as target:  # A sandbox's /tmp is in memory too.
                clone = ("clone", "-q", "--bare", f"https://t:{TOKEN}@{forge.host}/big.git")
                direct.append(seconds(lambda: git(target, *clone, GIT_SSL_CAINFO=str(forge.certificate))))  # noqa: B023
            *span, most = watched(zoo, prime, f"git clone -q --bare https://{forge.host}/big.git /tmp/big")
            spans.append(span)
            memory.append(most)
        proxied = statistics.median(ended - began for began, ended in spans)
        report(f"cloning {MEGABYTES} MB", proxied, statistics.median(direct), "s", most=2)
        print(f"Prime's CPU for each clone: {(cpu_seconds([prime]) - before) / ROUNDS:.2f} s")
        report("Prime's peak memory, against that for listing the branches", max(memory), idle, "MB", most=FLAT)
        print(f"  in each clone: {', '.join(f'{most:.1f}' for most in memory)} MB")
        waits = gaps(zoo.roots.logs / hook["path"], spans)
        longest = f"the longest of {len(waits)} waits for a heartbeat, against their interval"
        report(longest, max(waits), BEAT_SECONDS, "s", most=ON_TIME)
        print(f"alerts: {list(zoo.alerts()) or 'none'}; load {psutil.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
