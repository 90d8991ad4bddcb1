"""What the hooks add to a turn, with 10,000 patterns in the bank.

Two souls of one Zoo answer the same prompts in turn. One has its briefing replaced by a constant, so that it makes no
call for one and runs no hook. The difference is all of learning: both processes, the round trip and the records.
"""

import random
import statistics

from tests.support.bench import cpu_seconds, scratch_zoo, seconds
from tests.support.learning import append, foreign
from tests.support.model import ScriptedModel

PATTERNS, TURNS = 10_000, 300
BARE = """
    def on_request(work, signal):
        constant = {"persona": "You are bare, a soul of the Zoo.", "history": []}
        work._powers.begin_turn = lambda request, key: constant
        return work.converse(signal)
    """

chance = random.Random(1)
WORDS = ["".join(chance.choices("bcdfghjklmnpqrstvwxz", k=7)) for _ in range(8000)]
WEIGHTS = [1 / rank for rank in range(1, len(WORDS) + 1)]  # Zipf's law, as in real text.


def sentence(length):
    return " ".join(chance.choices(WORDS, WEIGHTS, k=length))


def main():
    model = ScriptedModel()
    with scratch_zoo(model) as zoo:
        zoo.configure({"souls.scribe.enabled": False}).up()
        for name, duty in (("bare", BARE), ("hooked", "")):
            zoo.add_soul(name, duty, "tier = 1\ndaily_tokens = 1_000_000_000")
        (zoo.roots.hermes_home("hooked") / "STANDING_ORDERS.md").write_text(sentence(60))
        append(zoo.roots.learnings / "patterns.jsonl", *(foreign(f"p{n}", sentence(20)) for n in range(PATTERNS)))
        print(f"indexing {PATTERNS:,} patterns: {seconds(lambda: zoo.call('lessons', limit=1)):.2f} s")
        zoo.call("correct", soul="hooked", text=sentence(10))
        zoo.settle()
        processes, wall, cpu = zoo.processes(), {"bare": [], "hooked": []}, {"bare": [], "hooked": []}
        for _ in range(TURNS):
            prompt = sentence(15)
            for name in wall:
                before = cpu_seconds(processes)
                wall[name].append(1000 * seconds(lambda: zoo.ask(name, prompt)))  # noqa: B023
                cpu[name].append(1000 * (cpu_seconds(processes) - before))
    informed = sum("Lesson from" in request.last for request in model.requests)
    print(f"turns that were given lessons: {informed} of {TURNS}")
    for what, times in (("CPU", cpu), ("wall", wall)):
        bare, hooked = (statistics.median(times[name]) for name in ("bare", "hooked"))
        verdict = "met" if hooked - bare < 10 else "MISSED"
        print(f"median {what} of a turn: {hooked:.1f} against {bare:.1f} ms, {hooked / bare:.2f}x; ", end="")
        print(f"{hooked - bare:+.1f} ms, goal under 10, {verdict}")


if __name__ == "__main__":
    main()
