"""Fuzzes the parsers, one after another, and ends with status 1 if anything was found.

python -m tests.fuzz [NAME...] [--seconds N]     guided by coverage; this needs `pip install atheris`
python -m tests.fuzz [NAME...] --slow            looks for inputs that take too long
python -m tests.fuzz NAME --replay FILE          runs one find again
"""

import argparse
import os
import sys
import tempfile
import time
import traceback
from collections import deque
from pathlib import Path
from random import Random

from tests.fuzz import growth
from tests.fuzz.mutation import mutate

MAX_BYTES = 16 << 10
ROOT = Path(__file__).parents[2]


class Campaign:
    """Goes on after a find, and keeps the first input for each place where something went wrong."""

    def __init__(self, target, seconds, folder, patience):
        self.target, self.folder, self._patience = target, folder / target.name, patience
        self._seconds, self._began = seconds, time.process_time()
        self._runs, self._accepted, self._finds = 0, 0, set()
        self.accepted = deque(target.seeds, 200)
        (self.folder / "corpus").mkdir(parents=True, exist_ok=True)

    def attempt(self, data):
        self._runs += 1
        try:
            with growth.within(self._patience):
                if self.target.attempt(data):
                    self._accepted += 1
                    self.accepted.append(data)
        except (Exception, growth.Slow) as error:  # noqa: BLE001
            self._keep(data, error)
        if (spent := time.process_time() - self._began) > self._seconds:
            counts = f"{self._runs:>9,} runs {self._accepted:>9,} accepted {spent:>5.0f} s {len(self._finds):>3} finds"
            print(f"{self.target.name:<20}{counts}", flush=True)
            os._exit(bool(self._finds))  # libFuzzer never returns.

    def _keep(self, data, error):
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if _is_ours(Path(frame.filename))]
        place = f"{type(error).__name__} at {Path(frames[-1].filename).relative_to(ROOT)}:{frames[-1].lineno}"
        if place not in self._finds:
            self._finds.add(place)
            (file := self.folder / f"find-{len(self._finds)}").write_bytes(data)
            print(f"  {file}: {place}: {str(error)[:150]!a}", flush=True)


def _is_ours(file):
    return file.is_relative_to(ROOT) and ".venv" not in file.parts and file.name != "growth.py"


def by_coverage(campaign):
    import atheris

    def custom_mutator(data, size, seed):
        """Most inputs that add coverage are refused early, so half of the changes start from an accepted one."""
        random = Random(seed)
        start = random.choice([data, data, random.choice(campaign.target.seeds), random.choice(campaign.accepted)])
        return mutate(start, random, campaign.target.words, splice)[:size]

    def splice(data):
        return atheris.Mutate(data, len(data) + 64)

    corpus = campaign.folder / "corpus"
    for number, seed in enumerate(campaign.target.seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    os.dup2(os.open(campaign.folder / "log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    flags = [f"-max_len={min(MAX_BYTES, campaign.target.size)}", f"-artifact_prefix={campaign.folder}/"]
    atheris.Setup([sys.argv[0], *flags, str(corpus)], campaign.attempt, custom_mutator=custom_mutator)
    atheris.Fuzz()


def by_growth(campaign):
    random = Random()
    while True:
        for data in growth.inputs(campaign.target, growth.pump_of(campaign.target, random)):
            campaign.attempt(data)


def load(instrumented):
    if instrumented:
        import atheris

        with atheris.instrument_imports(include=["zoolib", "identities", "bus", "bridges", "souls", "prime"]):
            return load(False)
    from tests.fuzz.harness import targets

    return targets()


def main():
    parser = argparse.ArgumentParser("python -m tests.fuzz", usage=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="by default, all")
    parser.add_argument("--seconds", type=float, default=10, help="of CPU for each parser (default: 10)")
    parser.add_argument("--slow", action="store_true")
    parser.add_argument("--replay", type=Path, metavar="FILE")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="for corpora and finds; name it again to go on")
    options = parser.parse_args()
    try:
        known = load(instrumented=not (options.slow or options.replay))
    except ModuleNotFoundError as error:
        parser.exit(2, f"{error}; install it with `pip install {error.name}`\n")
    if unknown := set(options.names) - set(known):
        parser.exit(2, f"there is no target {min(unknown)!r}. Choose from: {', '.join(known)}.\n")
    failed = []
    folder = options.replay or options.keep or Path(tempfile.mkdtemp(prefix="zoo-finds-"))
    for target in map(known.get, options.names or known):
        if options.replay:
            print(ascii(target.attempt(options.replay.read_bytes()))[:2000])
        elif _apart(target, options, folder):
            failed.append(target.name)
    sys.exit(f"See {folder} for: {', '.join(failed)}" if failed else 0)


def _stay_offline(event, arguments):
    assert event not in ("socket.connect", "socket.getaddrinfo"), "an input leads to a connection"


def _apart(target, options, folder):
    """In a process of its own, because libFuzzer runs only once in each. True if it found something, or died."""
    with tempfile.TemporaryDirectory(prefix="zoo-fuzz-") as tempfile.tempdir:
        if not (child := os.fork()):
            try:
                sys.addaudithook(_stay_offline)
                target.attempt(target.seeds[0])
                patience = growth.MOST_SECONDS * (1 if options.slow else 5)  # Instrumented code is slower.
                (by_growth if options.slow else by_coverage)(Campaign(target, options.seconds, folder, patience))
            finally:
                traceback.print_exc()
                os._exit(1)
        status = os.waitpid(child, 0)[1]
    tempfile.tempdir = None
    return status != 0


if __name__ == "__main__":
    main()
