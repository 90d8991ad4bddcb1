"""Precision and recall of spotting corrections and of looking lessons up, on model-labelled text.

python -m tests.bench.lessons [held_out|tuning] [MODEL]
"""

import sys
import tempfile
import tomllib
from contextlib import ExitStack
from pathlib import Path

from bridges.learning.bank import MAX_RELATED, Bank
from bridges.learning.instructions import instruction_in
from tests.support.meaning import running
from zoolib.errors import ZooError


def labelled(name):
    return tomllib.loads(Path(__file__).with_name(f"lessons_{name}.toml").read_text())


def report(name, found, wanted):
    right = len(found & wanted)
    precision = f"precision {right / max(1, len(found)):.2f} ({right} of {len(found)})"
    print(f"{name}: {precision}, recall {right / len(wanted):.2f} ({right} of {len(wanted)})")


def main(name="held_out", model="Xenova/all-MiniLM-L6-v2"):
    lessons, prompts, messages = (labelled(name)[key] for key in ("lessons", "prompts", "messages"))
    spotted = {text for text in messages if instruction_in(text, follows_reply=True)}
    report("spotting", spotted, {text for text, is_instruction in messages.items() if is_instruction})
    wanted = {(prompt, lessons[key]) for prompt, keys in prompts.items() for key in keys}

    def measure(title, look_up):
        report(title, {(prompt, lesson["text"]) for prompt in prompts for lesson in look_up(prompt)}, wanted)

    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        bank = Bank(Path(folder))
        for key, text in lessons.items():
            bank.correct("scribe", text, 0, id=key)
        measure("one shared word, as in a search", lambda prompt: bank.lessons(prompt, MAX_RELATED))
        measure("at a turn, by words", lambda prompt: bank.for_turn(prompt, [])["related"])
        try:
            bank.index.meaning = stack.enter_context(running(model, Path(folder, "models")))
        except ZooError as error:
            return print(f"hybrid: not measured, because {error}")
        while bank.index.fresh(bank.index.embed_some):
            pass
        return measure(f"at a turn, with {model}", lambda prompt: bank.for_turn(prompt, [])["related"])


if __name__ == "__main__":
    main(*sys.argv[1:])
