import time
from datetime import UTC, date

from bridges.learning import journals
from bridges.learning.bank import Bank
from bridges.learning.records import entry
from bridges.learning.reports import daily_report

NOON = 1767268800  # 2026-01-01


def test_a_full_journal_is_put_aside_and_its_records_go_only_when_they_are_old(tmp_path, monkeypatch):
    monkeypatch.setattr(journals, "MAX_JOURNAL_BYTES", 1000)
    bank = Bank(tmp_path)

    def counted_after(more, before):
        bank.ledgers["bank-injection"].append(*[entry("sage", NOON, session_id="s", run=1, patterns=["p"])] * more)
        journals.rotate(bank, before)
        return int(daily_report(bank, date(2026, 1, 1), UTC).partition("Lessons injected: ")[2].split()[0])

    assert counted_after(1, before=0) == 1 and not (tmp_path / "old").exists()
    assert counted_after(19, before=0) == 20 and not (tmp_path / "bank-injection.jsonl").exists()
    assert counted_after(30, before=0) == 50
    assert counted_after(0, before=time.time() + 60) == 30
