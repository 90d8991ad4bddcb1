"""Words the broadcast that a run has ended. Any listener gets it, and so does the shared folder."""

from collections import Counter
from collections.abc import Container

from bridges.fleet.account import MOST_NAMED, SUMMARY_CHARS, Account
from bridges.host.messages import Outcome
from bridges.host.result import Result
from bridges.inbox.markers import is_silent
from bridges.run import Run
from bus.delivery import Delivery
from bus.labels import NONE, Labels, private
from bus.signal import OPERATOR, PRIME
from zoolib.text import one_line

SHARED = ("wiki/", "store/")  # The names of files in any other folder are the operator's business.


def account_of(
    run: Run, delivery: Delivery, outcome: Outcome, result: Result, souls: Container[str]
) -> tuple[Account, Labels]:
    """Give the account, and the labels of the words in it that the run chose."""
    cause = delivery.cause
    account = Account(run=run.id, outcome=outcome, kind=delivery.kind)
    if cause.principal == PRIME and cause.type == "request":
        account.by = "start" if cause.data.get("first") else "schedule"
        account.silent = delivery.kind == "question" and outcome == "ok" and is_silent(result.reply)
    elif cause.principal not in souls:
        account.by = "operator" if cause.principal in (OPERATOR, PRIME) else "stranger"
    if delivery.kind == "duty" and not cause.private:
        account.summary = one_line(result.summary, SUMMARY_CHARS)
    account.files = [path for path in run.files if path.startswith(SHARED)][:MOST_NAMED]
    account.others = dict(Counter(path.partition("/")[0] for path in run.files if path not in account.files))
    if not (account.summary or account.files):
        return account, NONE
    return account, run.seen.labels | (private("the names of a conversation's files") if cause.private else NONE)
