import fcntl
import hashlib
import json
import secrets
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridges.learning import ledger
from bridges.learning.bank import Bank
from bridges.learning.cues import signature
from bridges.learning.reports import daily_report, render_patterns
from tests.support.learning import append, foreign, records
from zoolib.errors import Busy, UsageError, ZooError

NOON = 1767268800  # 2026-01-01


@pytest.fixture
def bank(tmp_path):
    return Bank(tmp_path)


@pytest.fixture
def patterns(tmp_path):
    return tmp_path / "patterns.jsonl"


def correct(bank, text, soul="scribe"):
    return bank.correct(soul, text, NOON, id=secrets.token_hex(8))


def ids(lessons):
    return [lesson["id"] for lesson in lessons]


def test_the_signature_is_the_shared_one():
    text = "No, that's WRONG: with yaml-files use spaces, spaces only, never tabs; align every colon. Zebra."
    signed = b"align|colon|never|only|spaces|tabs|wrong|yaml-files::no,|that's wrong"
    assert signature(text, ["That's wrong", "no,", "no,"]) == hashlib.sha1(signed).hexdigest()[:12]
    assert signature("Пиши даты кратко", []) != signature("Отвечай по-русски", [])


def test_each_occurrence_is_a_strike_and_three_are_hot(bank, patterns):
    texts = ("Always cite the sources.", "always cite your SOURCES", "Always cite sources!")
    lessons = [correct(bank, text) for text in texts]
    assert [(x["strikes"], x["hot"], x["missed"]) for x in lessons] == [(1, 0, 0), (2, 0, 1), (3, 1, 1)]
    assert len(records(patterns)) == 1 and ids(bank.for_turn("Unrelated", [])["hot"]) == ids(lessons[:1])


def test_a_retried_run_is_heard_once(bank):
    assert bank.correct("scribe", "Cite sources.", NOON, id="signal")["strikes"] == 1
    assert Bank(bank.folder.root).correct("scribe", "Cite sources.", NOON, id="signal")["strikes"] == 1


def test_lessons_that_share_a_signature_are_not_lost(bank):
    for text in ("Log times in UTC.", "Log times in CET.", "Prefer tabs to spaces.", "Prefer spaces to tabs."):
        correct(bank, text)
    assert [x["text"] for x in bank.lessons()] == ["Prefer spaces to tabs.", "Log times in CET.", "Log times in UTC."]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Use emoji in posts.", "Don't use emoji in posts."),
        ("Keep posts under 3 lines.", "Keep posts under 5 lines."),
        ("Publish before noon.", "Publish after noon."),
        ("Write samples in C.", "Write samples in C++."),
    ],
)
def test_a_change_of_mind_takes_over_and_a_proposal_does_not(bank, old, new):
    correct(bank, old)
    assert correct(bank, new)["text"] == new
    proposed = bank.adopt("sage", old, NOON)
    assert [x["text"] for x in bank.lessons()] == [old, new]
    bank.retract(proposed["id"], NOON)
    assert [x["text"] for x in bank.lessons()] == [new]


def test_a_subject_is_found_in_its_other_forms_and_a_word_of_asking_is_no_subject(bank):
    correct(bank, "Make each deployment note include the hash."), correct(bank, "Pay by card.")
    found = [len(bank.lessons(prompt)) for prompt in ("We deployed.", "Any payments?", "Include what makes rain.")]
    assert found == [1, 1, 0]


def test_another_fleets_records_are_used_and_kept_as_they_are(bank, patterns, tmp_path):
    theirs = signature("Pin docker images.", [])
    append(patterns, foreign("a", "Use digests.", signature=theirs, mood="calm"), "[]\n", '{"id": "to')
    append(tmp_path / "strikes.jsonl", *[{"ts": "2026-01-05T10:00:00Z", "signature": theirs, "agent": "atlas"}] * 2)
    before = patterns.read_bytes()
    lesson = correct(bank, "Pin docker images.")
    assert (lesson["id"], lesson["hot"], lesson["source"]) == ("a", True, "atlas of north")
    new = correct(bank, "Water the ferns.")
    assert patterns.read_bytes().startswith(before + b"\n") and ids(bank.lessons()) == [new["id"], "a"]
    bank.retract("uuid-a", NOON)
    assert ids(bank.lessons()) == [new["id"]] and bank.for_turn("digests", ["a"])["in_force"] == []


def test_a_line_that_is_being_written_is_read_once_it_is_whole(bank, patterns):
    line = json.dumps(foreign("a", "Use digests.")) + "\n"
    append(patterns, line[:50])
    assert bank.lessons() == []
    append(patterns, line[50:])
    assert ids(bank.lessons()) == ["a"]


@pytest.mark.parametrize(("mark", "line_end"), [("", "\r"), ("\ufeff", "\r\n")])
def test_a_file_reads_the_same_with_any_line_end_and_can_be_added_to(bank, patterns, mark, line_end):
    lines = [json.dumps(foreign(id, "Café at nine."), ensure_ascii=False) for id in "ab"]
    patterns.write_bytes((mark + line_end.join(lines)).encode())
    assert ids(bank.lessons()) == ["b", "a"]
    assert ids([correct(bank, "Cite sources."), {"id": "b"}, {"id": "a"}]) == ids(bank.lessons())


def test_a_line_that_cannot_be_read_is_named_once_and_costs_only_itself(bank, patterns):
    good, latin = (json.dumps(foreign(id, "Café."), ensure_ascii=False) for id in "ab")
    long = " " * 9 + "x" + " " * 2 * ledger.MAX_LINE_BYTES + json.dumps(foreign("c", "Hidden."))
    patterns.write_bytes(f"{long}\n{good}\n".encode() + latin.encode("cp1252"))
    too_long, none, encoding = (line.fault for line in bank.ledgers["patterns"].lines())
    assert "longer than" in too_long and none is None and "save the file as UTF-8" in encoding
    assert ids(bank.lessons()) == ["a"]


def test_a_file_in_utf16_is_named_and_not_added_to(bank, patterns):
    patterns.write_bytes(saved := f"{json.dumps(foreign('a', 'Use digests.'))}\n".encode("utf-16"))
    for use in (bank.lessons, lambda: bank.ledgers["patterns"].append(foreign("b", "More."))):
        with pytest.raises(ZooError, match=r"patterns\.jsonl is not UTF-8 text; save it as UTF-8"):
            use()
    assert patterns.read_bytes() == saved


def test_a_retraction_holds_in_any_order(bank, patterns):
    append(patterns, foreign("b", "Gone.", status="retracted", supersedes="a"), foreign("a", "Use digests."))
    assert bank.lessons() == []


@pytest.mark.parametrize("harm", ["delete", "garbage", "truncate", "zero the middle", "drop a table"])
def test_the_index_is_rebuilt(bank, tmp_path, harm):
    lesson, path = correct(bank, "Pin docker images."), tmp_path / "bank.db"
    data = path.read_bytes()
    if harm == "delete":
        path.unlink()
    elif harm == "drop a table":
        with closing(sqlite3.connect(path)) as db:
            db.execute("DROP TABLE zoo_patterns")
    else:
        zeroed = data[:4096] + bytes(len(data) - 4096)
        path.write_bytes({"garbage": b"x" * 9000, "truncate": data[:5000], "zero the middle": zeroed}[harm])
    assert [(x["id"], x["strikes"]) for x in bank.lessons("docker")] == [(lesson["id"], 1)]


def test_an_edited_file_is_read_afresh(bank, patterns):
    correct(bank, "Pin docker images.")
    patterns.write_text(patterns.read_text().replace("docker", "podman and oci"))
    assert bank.lessons("docker") == [] and len(bank.lessons("podman")) == 1


def test_two_fleets_append_at_once(tmp_path):
    banks = [Bank(tmp_path), Bank(tmp_path)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: correct(banks[n % 2], f"Mind rule{n} well."), range(20)))
    assert [[x["strikes"] for x in bank.lessons()] for bank in banks] == [[1] * 20] * 2


def test_a_lock_is_respected_but_not_for_ever(bank, patterns, monkeypatch):
    monkeypatch.setattr(ledger, "LOCK_SECONDS", 0.01)
    with patterns.open("a") as held, pytest.raises(Busy, match="locked"):
        fcntl.flock(held, fcntl.LOCK_EX)
        correct(bank, "Cite sources.")
    assert patterns.read_text() == ""


def test_a_bad_record_is_a_warning_or_when_strict_a_failure(bank, patterns, tmp_path, caplog):
    append(patterns, foreign("a", "Use digests.", ts="yesterday"))
    bank.ledgers["strikes"].append({"agent": "scribe"})
    assert ids(bank.lessons()) == ["a"] and "breaks its schema" in caplog.text and "ts: String" in caplog.text
    strict = Bank(tmp_path, strict=True)
    assert strict.lessons() == [] and strict.index.fault
    with pytest.raises(ZooError, match="FLEET_HOOKS_SPEC_STRICT"):
        strict.ledgers["strikes"].append({"agent": "scribe"})


@pytest.mark.parametrize("text", ["", " \n?!", "word " * 201, "a" + " " * 9000 + "b"], ids=len)
def test_a_lesson_has_words_and_a_limit(bank, patterns, text):
    with pytest.raises(UsageError):
        correct(bank, text)
    assert not patterns.exists()


def test_any_prompt_is_only_text_to_the_search(bank):
    correct(bank, "Pin docker images.")

    @given(st.text(st.sampled_from("\"*:^()-+ \0'NEARODé_"), max_size=30))
    def search(noise):
        assert len(bank.lessons(f"docker {noise}")) == 1

    search()


def test_a_subject_that_very_many_lessons_share_is_still_found(bank, patterns):
    append(patterns, *(foreign(f"p{n}", f"Docker rule r{n}") for n in range(400)))
    assert bank.lessons("docker") and ids(bank.lessons("docker r7"))[0] == "p7"


def test_the_files_for_people(bank, tmp_path):
    (tmp_path / "patterns.md").write_text("Theirs.")
    for soul in ("scribe", "sage"):
        correct(bank, "Avoid <b> tags.", soul)
    render_patterns(bank), render_patterns(bank)
    assert r"Avoid \<b> tags." in (tmp_path / "patterns.md").read_text()
    assert (tmp_path / "patterns.before-zoo.md").read_text() == "Theirs."
    report = daily_report(bank, date(2026, 1, 1), UTC)
    assert "Corrections: 2 (scribe 1, sage 1)\n- Missed learnings: 1 (sage 1)" in report and "Avoid" in report
    assert "Corrections: 0" in daily_report(bank, date(2026, 1, 2), UTC)


def test_one_shared_word_finds_a_lesson_in_a_search_but_brings_none_into_a_prompt(bank):
    correct(bank, "Date each deployment, and write dates in full.")
    for prompt, count in (("Is one date as good as two dates?", 0), ("When did we deploy? The date, please.", 1)):
        assert (len(bank.lessons(prompt)), len(bank.for_turn(prompt, [])["related"])) == (1, count)


def test_lessons_that_differ_in_a_short_word_do_not_make_each_other_hot(bank):
    for zone in ("UTC", "CET", "PST", "UTC"):
        correct(bank, f"Log times in {zone}.")
    assert [x["strikes"] for x in bank.lessons()] == [1, 1, 2] and bank.for_turn(None, [])["hot"] == []
