"""Rotates the two ledgers that grow with every turn. Only the daily reports read them, so their past may go."""

from dataclasses import replace

from bridges.learning.bank import Bank
from bridges.learning.ledger import Ledger

JOURNALS = ("acp-metrics", "bank-injection")
MAX_JOURNAL_BYTES = 8 << 20


def generations(ledger: Ledger) -> list[Ledger]:
    """Return the files of a ledger, the oldest first."""
    return [replace(ledger, beneath="old/"), ledger] if ledger.kind in JOURNALS else [ledger]


def rotate(bank: Bank, before: float) -> None:
    """Move each full journal to `old/`, once all that it would replace there was written before `before`."""
    folder = bank.folder
    for old, new in (generations(bank.ledgers[kind]) for kind in JOURNALS):
        is_full = folder.exists(new.path) and folder.stat(new.path).st_size > MAX_JOURNAL_BYTES
        if is_full and not (folder.exists(old.path) and folder.stat(old.path).st_mtime >= before):
            folder.move(new.path, old.path)
