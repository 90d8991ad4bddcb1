"""One call of `terminal` in a soul, through Prime's gate and sandbox, beside one in stock Hermes with no sandbox."""

import json
import subprocess
import sys
from statistics import median

from tests.bench.against_hermes import stock_home
from tests.support.bench import go_offline, report, scratch_zoo
from tests.support.model import ScriptedModel

TIMING = """
def timed(call):
    times = []
    for n in range(101):
        began = time.perf_counter()
        assert f"hello {n}" in str(call({"command": f"echo hello {n}"}))
        times.append(time.perf_counter() - began)
    return json.dumps(times)
"""
DUTY = f"""
import json, time
from souls.toolbox import Toolbox
{TIMING}
def run(work):
    box = Toolbox(work._powers)
    box.fill()
    return timed(lambda arguments: box.call("terminal", arguments))
"""
STOCK = f"""
import json, time
from model_tools import handle_function_call
{TIMING}
print(timed(lambda arguments: handle_function_call("terminal", arguments, task_id="bench")))
"""


def main():
    go_offline()
    model = ScriptedModel()
    with stock_home(model) as place:
        printed = subprocess.run([sys.executable, "-P", "-c", STOCK], **place, capture_output=True, check=True).stdout
    with scratch_zoo(model) as zoo:
        for mode in ("ro", "rw"):
            zoo.add_soul(mode, DUTY, f'[caps]\nshell = true\napprove = []\nfiles = {{ store = "{mode}" }}')
        zoo.up()
        reading, ours = (zoo.run(mode)["reply"] for mode in ("ro", "rw"))
    (our_first, *our_later), (first, *later) = json.loads(ours), json.loads(printed.splitlines()[-1])
    print(f"a turn's first command: {our_first * 1000:.0f} against {first * 1000:.0f} ms")
    report("each later one, reading", median(json.loads(reading)[1:]) * 1000, median(later) * 1000, "ms", most=1)
    report("each later one, recorded", median(our_later) * 1000, median(later) * 1000, "ms", most=1)


if __name__ == "__main__":
    main()
