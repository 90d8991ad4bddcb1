"""The Zoo beside stock Hermes: start-up, memory, recovery, CPU, prompt size and `status`.

With TOKENIZER naming a tokenizer.json, prompts are counted in tokens, else in bytes.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import psutil

from prime.home.furnish import HERMES_CONFIG
from tests.support import stock_hermes
from tests.support.bench import cpu_seconds, go_offline, megabytes, report, scratch_zoo, seconds
from tests.support.model import ScriptedModel
from tests.support.zoo import until

HERMES = [sys.executable, "-P", "-m", "hermes_cli.main"]
IDLE_SECONDS = 60


@contextmanager
def stock_home(model):
    with tempfile.TemporaryDirectory() as home:
        config = HERMES_CONFIG | {"model": HERMES_CONFIG["model"] | {"base_url": model.url, "default": "scripted"}}
        Path(home, "config.yaml").write_text(json.dumps(config))
        yield {"cwd": home, "env": {"PATH": os.environ["PATH"], "HOME": home, "HERMES_HOME": home}}


@contextmanager
def stock(model, command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with stock_home(model) as place, psutil.Popen(command, text=True, **place, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def embedded(model, tools):
    return [sys.executable, "-P", stock_hermes.__file__, model.url, tools]


def answered(process):
    assert "answered\n" in iter(process.stdout.readline, "")


def prompt_size(request):
    text = request.system + request.last + json.dumps(request.get("tools", []))
    if "TOKENIZER" not in os.environ:
        return len(text.encode())
    from tokenizers import Tokenizer

    return len(Tokenizer.from_file(os.environ["TOKENIZER"]).encode(text).ids)


def ten_from_cold(model):
    with ExitStack() as stack:
        start = time.perf_counter()
        ten = [stack.enter_context(stock(model, embedded(model, "default"))) for _ in range(10)]
        for process in ten:
            answered(process)
        their_time, their_memory = time.perf_counter() - start, megabytes(ten)
    their_prompt = prompt_size(model.requests[-1])
    model.reset()
    with scratch_zoo(model) as zoo, ThreadPoolExecutor(10) as pool:
        start = time.perf_counter()
        names = [soul["name"] for soul in zoo.up("--all").status()["souls"]]
        assert {run["outcome"] for run in pool.map(zoo.ask, names)} == {"ok"}
        report("From cold, ten answer a turn", time.perf_counter() - start, their_time, "s", most=0.15)
        report("Memory, ten awake after a turn", megabytes(zoo.processes()), their_memory, "MB", most=0.4)
    unit = "tokens" if "TOKENIZER" in os.environ else "bytes"
    report("Largest first prompt, with tools", max(map(prompt_size, model.requests)), their_prompt, unit, most=0.15)


def idle(model):
    with ExitStack() as stack:
        ten = [stack.enter_context(stock(model, [*HERMES, "gateway", "run"])) for _ in range(10)]
        zoo = stack.enter_context(scratch_zoo(model)).up()
        time.sleep(20)
        before = cpu_seconds(zoo.processes())
        time.sleep(IDLE_SECONDS)
        share = 100 * (cpu_seconds(zoo.processes()) - before) / IDLE_SECONDS
        assert all(process.poll() is None for process in ten)
        # Pages that the two sides share count in part for each, which favours neither.
        report("Memory, idle", megabytes(zoo.processes()), megabytes(ten), "MB", most=0.11)
        report("CPU, idle", share, 100, "% of a core", most=0.005)


def recovery(model):
    with stock_home(model) as place:
        config, log = Path(place["cwd"], "supervisord.conf"), Path(place["cwd"], "soul.log")
        program = f"command = {' '.join(embedded(model, 'one'))}\nautorestart = true\nstdout_logfile = {log}"
        config.write_text(f"[supervisord]\nnodaemon = true\nsilent = true\n[program:soul]\nstartsecs = 0\n{program}\n")
        with psutil.Popen([sys.executable, "-m", "supervisor.supervisord", "-c", config], **place) as supervisord:

            def answers(count):
                until(lambda: log.exists() and log.read_text().count("answered") >= count)

            answers(1)
            theirs = [seconds(lambda n=n: (supervisord.children()[0].kill(), answers(n))) for n in range(2, 7)]
            supervisord.terminate()
    with scratch_zoo(model) as zoo:
        zoo.up()
        ready, ours = [], []
        for _ in range(5):
            pid = zoo.call("restart", soul="scribe")["pid"]  # Each kill is a first crash, with no backoff.
            start = time.perf_counter()
            os.kill(pid, signal.SIGKILL)
            until(lambda pid=pid: (soul := zoo.soul("scribe"))["pid"] != pid and soul["state"] == "idle")
            ready.append(time.perf_counter() - start)
            assert zoo.ask("scribe")["outcome"] == "ok"
            ours.append(time.perf_counter() - start)
    report("From kill -9 to ready", median(ready), median(theirs), "s", most=0.1)
    report("From kill -9 to the next answer", median(ours), median(theirs), "s", most=0.1)


def cpu_per_turn(model, turns=100):
    with stock(model, embedded(model, "one")) as process:
        answered(process)
        before = cpu_seconds([process])
        for _ in range(turns):
            print(file=process.stdin, flush=True)
            answered(process)
        theirs = cpu_seconds([process]) - before
    with scratch_zoo(model) as zoo:
        zoo.configure({"souls.scribe.daily_tokens": 10**12}).up().ask("scribe")
        family = zoo.processes()
        before = cpu_seconds(family)
        assert {zoo.ask("scribe")["outcome"] for _ in range(turns)} == {"ok"}
        report("CPU for a turn", (cpu_seconds(family) - before) * 1000 / turns, theirs * 1000 / turns, "ms", most=0.2)


def status(model):
    with stock_home(model) as place, scratch_zoo(model) as zoo:
        zoo.up()
        theirs = [
            seconds(lambda: subprocess.run([*HERMES, "status"], capture_output=True, check=True, **place))
            for _ in range(7)
        ]
        report("status", median(seconds(lambda: zoo.cli("status")) for _ in range(7)), median(theirs), "s", most=0.33)


def main():
    go_offline()
    model = ScriptedModel()
    for benchmark in (ten_from_cold, recovery, cpu_per_turn, status, idle):
        if benchmark.__name__ in (sys.argv[1:] or [benchmark.__name__]):
            benchmark(model)


if __name__ == "__main__":
    main()
