from datetime import UTC, date, datetime

import pytest

from bridges.host.paths import Home
from bridges.learning.bank import Bank
from bridges.learning.banks import Banks
from bridges.learning.own_files import file_correction
from bridges.learning.records import LEDGERS, fault_in
from bridges.learning.reports import daily_report, render_patterns
from prime.settings.schema import Paths
from tests.support.learning import append, foreign, holding, records
from zoolib.errors import UsageError

NOON = 1767268800  # 2026-01-01


@pytest.fixture
def roots(tmp_path):
    roots = Paths().under(Home(tmp_path))
    roots.private.mkdir(), roots.learnings.mkdir()
    return roots


@pytest.fixture
def banks(roots):
    return Banks(roots)


@pytest.fixture
def teach(banks, roots):
    """Writes all that Prime writes for a correction. With a session it was spotted."""
    ids = (f"heard{n}" for n in range(99))

    def teach(text, bank=banks.fleet, soul="sage", session=""):
        lesson = bank.correct(soul, text, NOON, id=(id := next(ids)), session=session)
        file_correction(roots.hermes_home(soul), lesson, text, id, datetime.fromtimestamp(NOON, UTC))
        render_patterns(banks.fleet)
        banks.fleet.folder.write("reports/2026-01-01.md", daily_report(banks.fleet, date(2026, 1, 1), UTC).encode())
        return lesson["id"]

    return teach


def listed(banks):
    return {(lesson["text"], lesson["only"], lesson["strikes"]) for lesson in banks.lessons("", 99)}


def test_a_shared_lesson_keeps_its_id_and_its_strikes(banks, teach):
    id, _ = (teach("Always sign posts.", banks.of("sage")) for _ in range(2))
    assert banks.share(id, NOON)["id"] == id and listed(banks) == {("Always sign posts.", None, 2)}
    with pytest.raises(UsageError, match="already"):
        banks.share(id, NOON)


def test_a_lesson_that_the_fleet_has_too_is_given_once(banks, teach):
    teach("Always sign posts."), teach("Always sign your posts!", banks.of("sage"))
    assert len(banks.for_turn("sage", "Sign this post.", [])[0]["related"]) == 1


def test_forgetting_erases_every_wording_and_copy_and_nothing_else(banks, roots, teach, tmp_path):
    append(roots.learnings / "patterns.jsonl", foreign("a", "Use digests."))
    long = "Remind me of the clinic 3 days ahead, " + "and of what to bring, " * 8
    teach(long), teach("Water the ferns."), teach(long.replace("me of the", "me of"))
    id = teach(newer := long.replace("3", "5"))
    teach(newer, banks.of("herald"), "herald")
    banks.retract(id, NOON)
    other_fleet = Bank(roots.learnings)
    other_fleet.lessons()
    assert len(banks.forget(id, NOON).ids) == 3
    assert holding(tmp_path, "clinic") == []
    assert listed(banks) == {("Use digests.", None, 0), ("Water the ferns.", None, 1)}
    assert len(other_fleet.lessons()) == 2
    assert {"corrections.md", "2026-01-01.md", "strikes.jsonl"} <= {path.name for path in holding(tmp_path, "ferns")}
    assert not any(fault_in(kind, x) for kind in LEDGERS for x in records(roots.learnings / f"{kind}.jsonl"))
    with pytest.raises(UsageError, match="has text to erase"):
        banks.forget(id, NOON)


def test_an_approved_proposal_and_another_fleets_lesson_can_be_forgotten(banks, roots, tmp_path):
    append(roots.learnings / "patterns.jsonl", foreign("a", "Ring the clinic.", problem="A clinic", tags=["clinic"]))
    banks.forget(banks.fleet.adopt("sage", "Mind the clinic.", NOON)["id"], NOON)
    banks.forget("uuid-a", NOON)
    assert holding(tmp_path, "clinic") == [] and not listed(banks)


def test_what_an_earlier_version_spotted_goes_back_to_the_soul_that_heard_it(banks, roots, teach):
    remark = "No, I am at the clinic on Friday."
    id, *_ = (teach(remark, soul=soul, session="chat") for soul in ("sage", "sage", "scribe"))
    banks.retract(retracted := teach("No, the clinic is shut.", session="chat"), NOON)
    teach("No, use UTC.", session="chat"), teach("No, use UTC.")
    banks.fleet.correct("sage", "No, another Zoo heard this.", NOON, id="theirs", session="chat")
    assert [banks.take_back_spotted(NOON) for _ in range(2)] == [2, 0]
    assert holding(roots.learnings, "clinic") == []
    fleets = {("No, use UTC.", None, 2), ("No, another Zoo heard this.", None, 1)}
    assert listed(banks) == {(remark, "sage", 2), (remark, "scribe", 1), *fleets}
    banks.forget(retracted, NOON)
    assert holding(roots.private, "is shut") == []
    banks.share(id, NOON)
    assert listed(banks) == {(remark, None, 3), *fleets} and banks.take_back_spotted(NOON) == 0
