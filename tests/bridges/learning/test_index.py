"""What a search leaves behind in Prime."""

import gc
import tracemalloc
from contextlib import closing

from bridges.learning import search


class Notes(search.Index):
    def catch_up(self):
        pass


def test_prompts_with_new_words_leave_no_objects_behind(tmp_path):
    def objects_after(numbers):
        for number in numbers:
            prompt = f"Deploy the parser, for ticket{number} of customer{number}."
            assert index.fresh(lambda prompt=prompt: index.rank(prompt, shared=2)) == [1]
        gc.collect()
        return len(tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, search.__file__)]).traces)

    with closing(Notes(tmp_path / "notes.db")) as index:
        index.fresh(lambda: index.add_text(1, "Test the parsers before each deployment."))
        index.fresh(lambda: index.add_text(2, "Deploy on Mondays."))
        tracemalloc.start()
        try:
            before, after = objects_after(range(100)), objects_after(range(100, 600))
        finally:
            tracemalloc.stop()
    assert after - before < 500  # sqlite3 keeps up to 200 references to closed cursors, for each connection.
