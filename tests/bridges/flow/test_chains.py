"""Random chains of reads, writes and hand-offs run in a real Zoo, and are held exactly where a small model says."""

import itertools
import json
import random
from collections import defaultdict

import pytest

from tests.support.site import Site

SOULS, FILES = ("ant", "bee", "cat"), ("a", "b")
OUTSIDE, PRIVATE = frozenset({"outside"}), frozenset({"private"})
CHAINS, TASKS, STEPS = 12, 4, 7
DUTY = """
    import json

    def run(work):
        return go(work, work.request["steps"], [])

    def on_response(work, signal):
        return signal["data"]["text"]

    def go(work, steps, held):
        for number, (step, what) in enumerate(steps):
            if step in ("link", "send"):
                result = work.call("web_get", url=what)
                held.append(isinstance(result, dict))
            elif step == "read":
                work.call("file_read", path=what)
            elif step in ("write", "append"):
                work.call(f"file_{step}", path=what, text=f"{work.run} {number}")
            elif step == "remember":
                work.memory["latest"] = [work.run, number]
            elif step == "forget":
                work.memory.clear()
            elif step == "hand":
                work.send("request", what, duty=True, steps=steps[number + 1 :])
                break
        work.call("file_write", path=f"wiki/held/{work.run}.json", text=json.dumps(held))
    """


class Reference:
    """The rules of docs/flow.md, for duties."""

    def __init__(self):
        self.files, self.memories = defaultdict(lambda: PRIVATE), {}

    def holds(self, soul, steps):
        """Say of each fetch of a task whether it waits."""
        held, conversations = [], defaultdict(frozenset)
        seen, memory = self.memories.get(soul, frozenset()), None
        for step, what in [*steps, ("hand", None)]:
            if step in ("link", "send"):
                held.append(step == "send" and seen == OUTSIDE | PRIVATE)
                seen |= OUTSIDE
            elif step == "read":
                seen |= self.files[what]
            elif step in ("write", "append"):
                self.files[what] = seen | (self.files[what] if step == "append" else frozenset())
            elif step in ("remember", "forget"):
                memory = step
            else:
                if memory:
                    self.memories[soul] = seen if memory == "remember" else frozenset()
                conversations[soul], soul, memory = seen, what, None
                seen |= conversations[soul] | self.memories.get(soul, frozenset())
        return held


@pytest.fixture(scope="module")
def site():
    with Site() as site:
        yield site


@pytest.fixture(scope="module")
def zoo(zoo, site):
    page = site.serve("/page", "A stranger's words.", "text/plain")
    toml = f'[options]\npage = "{page}"\n[caps]\nask = ["*"]\nfiles = {{ wiki = "rw" }}\nweb = ["{site.host}"]'
    for soul in SOULS:
        zoo.add_soul(soul, DUTY, toml)
    return zoo.configure({"souls.scribe.enabled": False})


def random_task(chance, site, paths, numbers):
    soul, *others = chance.sample(SOULS, len(SOULS))
    steps = []
    for step in chance.choices(
        ["link", "send", "read", "write", "append", "remember", "hand"], [1, 3, 2, 3, 1, 1, 2], k=STEPS
    ):
        if step == "hand" and others:
            steps.append((step, others.pop()))
        elif step in ("link", "send"):
            steps.append((step, site.serve("/page" if step == "link" else f"/{next(numbers)}", "Words.", "text/plain")))
        elif step == "remember":
            steps.append((chance.choice(["remember", "forget"]), None))
        elif step != "hand":
            steps.append((step, chance.choice(paths)))
    return soul, steps


@pytest.mark.slow
def test_a_fetch_waits_exactly_where_the_reference_model_says(zoo, site):
    chance, numbers, outcomes = random.Random(19), itertools.count(), []
    for chain in range(CHAINS):
        reference, paths = Reference(), [f"wiki/chain-{chain}-{name}.md" for name in FILES]
        for path in paths:
            (zoo.shared / path).write_text("The operator's own.")
        for soul in SOULS:
            zoo.run(soul, steps=[("forget", None)])
        for _ in range(TASKS):
            soul, steps = random_task(chance, site, paths, numbers)
            task = zoo.call("task", id=zoo.run(soul, steps=steps)["task"])
            assert {run["outcome"] for run in task["runs"]} == {"ok"}, task
            reports = [zoo.shared / f"wiki/held/{run['id']}.json" for run in task["runs"] if run["kind"] == "duty"]
            held = [each for report in reports for each in json.loads(report.read_text())]
            assert held == reference.holds(soul, steps), (chain, soul, steps)
            sent = {f"http://{site.host}{path}" for path, _ in site.requests}
            fetches = [what for step, what in steps if step in ("link", "send")]
            assert [url not in sent for url in fetches] == held
            outcomes += held
            if task["approvals"]:
                zoo.call("cancel_task", id=task["id"])
    assert min(outcomes.count(True), outcomes.count(False)) >= 15
