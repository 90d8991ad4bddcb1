"""A seeded chaos run, by hand: python -m tests.bench.chaos [SECONDS] [SEED]"""

import sys

from tests.support.bench import scratch_zoo
from tests.support.chaos import Chaos
from tests.support.model import ScriptedModel

if __name__ == "__main__":
    seconds, seed = (*map(int, sys.argv[1:]), *(600, 1)[len(sys.argv) - 1 :])
    model = ScriptedModel()
    with scratch_zoo(model) as zoo:
        chaos = Chaos(zoo, model, seed)
        print(chaos.run(seconds=seconds))
