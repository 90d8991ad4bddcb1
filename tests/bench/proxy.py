"""What the proxy costs: a soul clones 200 MB over HTTPS with a secret attached, beside git by itself."""

import os
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from tests.support.bench import cpu_seconds, report, scratch_zoo, seconds
from tests.support.forge import TOKEN, Forge, git

MEGABYTES, ROUNDS = 200, 3
DUTY = """
    def run(work):
        done = work.call("shell_run", command=work.request["command"], seconds=250)
        assert done["status"] == 0, done
    """


def watched(zoo, prime, command):
    """Run a command. Give its time, the most memory that Prime had, and the longest that Prime took to answer."""
    memory, waits = [prime.memory_info().rss], [0]
    with ThreadPoolExecutor() as pool:
        began, running = time.perf_counter(), pool.submit(zoo.run, "cloner", command=command)
        while not running.done():
            waits.append(seconds(zoo.status))
            memory.append(prime.memory_info().rss)
            time.sleep(0.1)
    assert running.result()["outcome"] == "ok", running.result()["error"]
    return time.perf_counter() - began, max(memory) / 1e6, max(waits)


def main():
    with tempfile.TemporaryDirectory() as folder, Forge(Path(folder)) as forge, scratch_zoo() as zoo:
        bare = forge.repository("big", {str(n): os.urandom(1_000_000) for n in range(MEGABYTES)})
        git(bare, "-c", "pack.compression=0", "repack", "-adq", "--window=0")
        zoo.environment["SSL_CERT_FILE"] = str(forge.certificate)
        zoo.up().add_soul("cloner", DUTY, f'[caps]\nshell = true\napprove = []\nnetwork = ["{forge.host}"]')
        zoo.cli("secrets", "set", "forge", "--host", forge.host, input=TOKEN)
        prime = psutil.Process(zoo.status()["prime"]["pid"])
        _, idle, _ = watched(zoo, prime, f"git ls-remote https://{forge.host}/big.git")
        direct, proxied, before = [], [], cpu_seconds([prime])
        for _ in range(ROUNDS):
            with tempfile.TemporaryDirectory(dir="/dev/shm") as target:  # A sandbox's /tmp is in memory too.
                clone = ("clone", "-q", "--bare", f"https://t:{TOKEN}@{forge.host}/big.git")
                direct.append(seconds(lambda: git(target, *clone, GIT_SSL_CAINFO=str(forge.certificate))))  # noqa: B023
            proxied.append(watched(zoo, prime, f"git clone -q --bare https://{forge.host}/big.git /tmp/big"))
        times, memory, waits = zip(*proxied, strict=True)
        report(f"cloning {MEGABYTES} MB", statistics.median(times), statistics.median(direct), "s", most=2)
        print(f"Prime's CPU for each clone: {(cpu_seconds([prime]) - before) / ROUNDS:.2f} s")
        print(
            f"Prime's memory: {idle:.0f} MB before, and at most {max(memory):.0f} MB; load {psutil.getloadavg()[0]:.1f}"
        )
        print(f"Prime's slowest answer meanwhile: {max(waits) * 1000:.0f} ms; alerts: {list(zoo.alerts()) or 'none'}")


if __name__ == "__main__":
    main()
