"""A seeded chaos run: python -m tests.bench.chaos [SECONDS] [SEED]. With 0 seconds, each kind of fault comes once.

The seed fixes the order of the faults in each lane. What each one hits depends on the moment. SIGTERM ends the faults
early, and the checks are still made.
"""

import signal
import sys

from tests.support.chaos.run import Chaos

FLOORS = {"faults": 2000, "signals": 100_000}


def report(outcome, seed):
    print(f"Seed {seed}, {outcome.seconds:.0f} s under faults.\n")
    for kind, count in sorted(outcome.faults.items()):
        print(f"{count:6} {kind.replace('_', ' ')}")
    print()
    for name, count in (("faults", outcome.faults.total()), ("signals", outcome.signals)):
        verdict = "reached" if count >= FLOORS[name] else "not reached"
        print(f"{count:,} {name}; the floor of {FLOORS[name]:,} is {verdict}")
    print()
    for verdict, promises in (("held", outcome.held), ("BROKEN", outcome.broken)):
        for promise, detail in promises.items():
            print(f"{verdict:6} {promise}: {detail}")


if __name__ == "__main__":
    seconds, seed = (*map(int, sys.argv[1:]), *(600, 1)[len(sys.argv) - 1 :])
    chaos = Chaos(seed, seconds)
    signal.signal(signal.SIGTERM, lambda *_: chaos.stop())
    outcome = chaos.run()
    report(outcome, seed)
    sys.exit(bool(outcome.broken))
