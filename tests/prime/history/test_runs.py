from contextlib import closing

from prime.history import runs
from prime.history.runs import Runs
from zoolib.database import Database


def test_old_and_surplus_runs_go_in_steps_with_their_transcripts_but_an_open_one_stays(tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "MOST_KEPT", 4)
    with closing(Database(tmp_path / "zoo.db")) as db:
        store = Runs(db)
        for n, started in enumerate([1, 1, 9, 9, 9, 1, 9], 1):
            blank = dict.fromkeys(("soul", "trigger", "kind", "signal", "thread", "attempt", "missed"), "")
            id = store.begin(**blank, started=started)
            store.keep_conversation("sage", str(n), ["Hello."], started)
            if n > 1:
                store.end(id, ["Hello."], outcome="ok")
        assert [store.prune(5, step=2) for _ in range(3)] == [4, 2, 0]
        assert [n for n in range(1, 8) if store.get(n)] == [1, 4, 5, 7]
        assert [n for n in range(1, 8) if store.transcript(n)] == [4, 5, 7]
        assert [n for n in range(1, 8) if store.conversation("sage", str(n))] == [3, 4, 5, 7]
