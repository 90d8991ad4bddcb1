import json
import textwrap

import pytest

SOUL = """
daily_tokens = 10_000_000
max_iterations = 30
[caps]
files = { "store/desk" = "rw" }
shell = true
delegate = true
approve = []
"""
# It uses the tools as a model would, with no model.
DUTY = """
import json
from souls.toolbox import Toolbox
from zoolib.errors import ZooError

def run(work):
    box, seen = Toolbox(work._powers), []
    box.fill()

    def call(tool, **arguments):
        try:
            seen.append(box.call(tool, arguments))
        except ZooError as error:
            seen.append({"error": str(error)})
        return seen[-1]

    def sh(command, **more):
        return call("terminal", command=command, **more)

    def process(action, started, **more):
        return call("process", action=action, session_id=started["session_id"], **more)

    exec(work.request["code"], {"call": call, "sh": sh, "process": process, "seen": seen})
    return json.dumps(seen)
"""


@pytest.fixture(scope="module")
def turn(zoo):
    """Run Python as one turn of the soul coder, and give the result of each call that it made."""
    for soul in ("coder", "other"):
        zoo.add_soul(soul, DUTY, SOUL)
    (zoo.shared / "store/desk").mkdir(parents=True, exist_ok=True)

    def turn(code, soul="coder"):
        ran = zoo.run(soul, code=textwrap.dedent(code))
        assert ran["outcome"] == "ok", ran["error"]
        return json.loads(ran["reply"])

    return turn
