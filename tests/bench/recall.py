"""Recall@3 of memory search on paraphrased, model-labelled queries: by words, and with embeddings if installed.

python -m tests.bench.recall [MODEL]
"""

import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from bridges.memory.store import Memories
from tests.support.meaning import running
from zoolib.errors import ZooError

PAIRS = [line.split("\t") for line in Path(__file__).with_suffix(".tsv").read_text().splitlines()[1:]]


def measure(name, memories, **options):
    start = time.perf_counter()
    found = sum(text in [hit["text"] for hit in memories.search(query, 3, **options)] for text, query in PAIRS)
    each = 1000 * (time.perf_counter() - start) / len(PAIRS)
    print(f"{name}: recall@3 {found / len(PAIRS):.2f} ({found} of {len(PAIRS)}), {each:.1f} ms a query")


def main(model="Xenova/all-MiniLM-L6-v2"):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        memories = Memories(Path(folder))
        for number, (text, _) in enumerate(PAIRS):
            memories.save(f"m{number}", text)
        measure("FTS5", memories)
        try:
            memories.meaning = stack.enter_context(running(model, Path(folder, "models")))
        except ZooError as error:
            return print(f"hybrid: not measured, because {error}")
        while memories.fresh(memories.embed_some):
            pass
        measure(f"hybrid with {model}", memories)
        return measure("the same, unasked, as at each turn", memories, unasked=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
