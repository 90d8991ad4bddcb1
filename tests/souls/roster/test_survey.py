from types import SimpleNamespace

from souls.roster.archivist.catalogue import Entry
from souls.roster.archivist.survey import Survey


def test_the_files_of_a_closed_folder_keep_their_hashes():
    entries = {path: Entry(path, 1, 1, "0" * 64) for path in ("store/closed/a", "store/closed-not/b")}
    options = {"hash_seconds": 60, "recheck_mb": 1, "recheck_files": 1, "ignore": []}
    listing = [{"path": "store/closed", "skipped": "the folder is closed"}]
    survey = Survey(SimpleNamespace(call=lambda *_, **__: listing, options=options, memory={}, notes=[]), entries)
    survey.take()
    assert list(entries) == ["store/closed/a"] and survey.changes["removed"] == ["store/closed-not/b"]
    assert survey.unreadable == ["store/closed"]
