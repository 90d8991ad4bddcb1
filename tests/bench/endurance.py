"""Memory, descriptors and threads over thousands of real Hermes turns: python -m tests.bench.endurance [TURNS]

One soul takes most of the turns in a single process, so that no restart hides a leak. Another sleeps after each of its
turns, and is sometimes killed, which wears on Prime and supervisord. Memory is anonymous resident pages: unlike PSS,
it does not grow when a fork writes to a page that it shared. The first tenths fill caches of fixed size, such as
SQLite's. Later it rises and falls by a megabyte between full garbage collections, so growth shows only in a long run.
"""

import os
import re
import signal
import sys
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import linear_regression, median

import psutil

from tests.support.bench import report, scratch_zoo
from tests.support.model import Raw, Say, ScriptedModel, use
from tests.support.site import Site
from tests.support.zoo import until

SAMPLES = 50
MOST_BYTES_A_TURN = 100
GOALS = {"MB": 1.05, "descriptors": 1.2, "threads": 1.2}  # A pool starts its few threads only as they are needed.
SOUL = """
tier = {tier}
daily_tokens = 1_000_000_000
[caps]
files = {{ "wiki/notes" = "rw" }}
ask = ["scribe"]
web = ["{host}"]
trusted = ["{host}"]  # Else its pages would label a conversation, and the next one would get a new process.
shell = true
delegate = true
approve = []
"""
# What the model does when the prompt starts with each word.
FIRST_REPLIES = {
    "write": lambda n: use("file_write", path=f"wiki/notes/{n % 7}.md", text=f"Note {n}.\n" * 50),
    "search": lambda n: Say(calls=[("file_search", {"path": "wiki/notes", "query": q}) for q in (f"{n}", "note")]),
    "signal": lambda n: use("signal_send", to="scribe", signal="store_update", data={"text": f"Turn {n}."}),
    "shell": lambda n: use("shell_run", command=f"echo {n}"),
    "delegate": lambda n: use("helper_run", task=f"answer {n}"),
    "trespass": lambda n: use("file_read", path=f"store/{n}.md"),
    "invent": lambda n: use(f"tool_{n}"),
    "refuse": lambda n: Raw(400),
    "cut": lambda n: Say(f"Half of answer {n}, " * 5, then="cut"),
    "stall": lambda n: Say(f"The start of answer {n}, " * 5, then="stall"),
}
ROUND = ["answer", "follow", "follow"] * 3 + ["write", "answer", *FIRST_REPLIES, "fetch", "wake"]


class Leave(Exception):
    """As Ctrl-C does."""


def script(url, request):
    word, number = re.search(r"(\w+) (\d+)", request.last).groups() if not request.after_tool else ("answer", 0)
    if word == "fetch":
        return use("web_get", url=url)
    return FIRST_REPLIES.get(word, lambda n: f"This is answer {n}. " * 20)(int(number))


def leave(event):
    if event["event"] == "text":
        raise Leave


def take_turn(zoo, number, thread):
    word = ROUND[number % len(ROUND)]
    if word == "stall":
        with suppress(Leave):
            zoo.call("ask", soul="steady", text=f"stall {number}", on_event=leave)
        return thread
    if word == "wake" and number % (5 * len(ROUND)) < len(ROUND):
        os.kill(zoo.call("restart", soul="sleeper")["pid"], signal.SIGKILL)
    run = zoo.ask(
        "sleeper" if word == "wake" else "steady", f"{word} {number}", thread=(word == "follow" or None) and thread
    )
    return run["thread"]


def measure(process):
    anonymous = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(anonymous[1]) / 1000, process.num_fds(), process.num_threads()


def main(turns=15_000):
    model = ScriptedModel()
    with Site() as site, scratch_zoo(model) as zoo:
        model.script = partial(script, site.serve("/page", "A page. " * 200))
        for name, tier in (("steady", 1), ("sleeper", 3)):
            zoo.add_soul(name, toml=SOUL.format(tier=tier, host=site.host))
        zoo.configure({"oversight.idle_seconds": 0, "learning.breaker_failures": 0, "model.retry_seconds": 0}).up()
        pids = zoo.status()["prime"]
        watched = {"Prime": pids["pid"], "supervisord": pids["supervisor_pid"]}
        watched |= {"the soul": zoo.soul("steady")["pid"], "Scribe": zoo.soul("scribe")["pid"]}
        watched = {name: psutil.Process(pid) for name, pid in watched.items()}
        samples, thread = [], None
        for number in range(turns):
            thread = take_turn(zoo, number, thread)
            model.requests.clear()
            if (number + 1) % (turns // SAMPLES) == 0:
                zoo.settle()
                until(lambda: zoo.soul("sleeper")["state"] == "asleep")
                samples.append({name: measure(process) for name, process in watched.items()})
        outcomes = Counter(run["outcome"] for soul in ("steady", "sleeper") for run in zoo.runs(soul))
        assert outcomes.keys() == {"ok", "failed", "cancelled"}, outcomes
        assert not zoo.rows("SELECT * FROM audit WHERE event = 'failed' AND cap != 'model'")
        print(f"{dict(outcomes)}; {zoo.soul('sleeper')['restarts']} restarts")
    for name in watched:
        for index, (unit, most) in enumerate(GOALS.items()):
            tenths = [median(sample[name][index] for sample in samples[n : n + 5]) for n in range(0, SAMPLES, 5)]
            print(f"{name}, {unit} in each tenth:", *(f"{figure:.4g}" for figure in tenths))
            report(f"{name}, the last tenth against the fourth", tenths[-1], tenths[3], unit, most=most)
        later = range(3 * SAMPLES // 10, SAMPLES)
        growth = linear_regression([n * (turns // SAMPLES) for n in later], [samples[n][name][0] * 1e6 for n in later])
        report(f"{name}, growth in a turn from the fourth tenth on", growth.slope, MOST_BYTES_A_TURN, "bytes", most=1)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
