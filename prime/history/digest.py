"""What ran, failed, cost and waits, in words. `zoo digest` and the morning message both tell it."""

from collections.abc import Callable
from typing import NamedTuple, TypedDict, cast

from bridges.fleet.api import Activity
from bridges.inbox.markers import is_silent
from bridges.inbox.store import InboxStore
from bus.signal import OPERATOR, PRIME
from prime.history import figures, tasks
from zoolib.database import Database
from zoolib.text import counted, dollars

MOST_SHOWN = 10

Quote = Callable[[str], str]  # Makes words that a soul or a stranger may have chosen fit to show.


class Finished(TypedDict):
    """Counts the requests of the operator, or the runs of a job, that had the same words and ended well."""

    soul: str
    title: str
    count: int
    silent: int  # Those that had nothing to report.
    cost: float


class Waiting(TypedDict):
    calls: dict[str, int]  # To approve, by soul and method.
    questions: dict[int, str]  # By their number in the inbox.
    unread: int
    held: dict[str, str]  # Why a soul takes no work. `*` is the whole fleet.


class Digest(Activity):
    files: list[str]  # Those that were written.
    finished: list[Finished]
    waiting: Waiting


class Section(NamedTuple):
    title: str
    lines: list[str]
    more: str  # The command that shows them all.

    @property
    def shown(self) -> list[str]:
        rest = len(self.lines) - MOST_SHOWN
        return self.lines[:MOST_SHOWN] + ([f"… and {rest:,} more; see `{self.more}`"] if rest > 0 else [])


def gather(db: Database, since: float, until: float) -> Digest:
    return {
        **figures.activity(db, since, until),
        "files": figures.files_written(db, since, until),
        "finished": _finished(db, since, until),
        "waiting": _waiting(db),
    }


def headline(found: Digest, since: str) -> str:
    totals = found["totals"]
    runs = f"{counted(totals['runs'], 'run')}, {totals['failed']:,} failed"
    return f"Since {since}: {runs}, {totals['tokens']:,} tokens, {dollars(totals['cost'])}."


def sections(found: Digest, quote: Quote) -> list[Section]:
    """Word what waits, what failed and what was done. A section may be empty."""
    failed = [f"{f['soul']}, run {f['run']}{times(f['count'])}: {quote(f['error'])}" for f in found["failures"]]
    return [
        Section("Waiting for you", _needs(found, quote), "zoo status"),
        Section("Failed", failed, "zoo runs"),
        Section("Done", [_done(each, quote) for each in found["finished"]], "zoo tasks --all"),
    ]


def times(count: int) -> str:
    return f" ({count:,} times)" if count > 1 else ""


def _needs(found: Digest, quote: Quote) -> list[str]:
    waiting, lines = found["waiting"], []
    if waiting["calls"]:
        calls = ", ".join(f"{call}{times(count)}" for call, count in waiting["calls"].items())
        lines.append(f"{counted(found['approvals'], 'call')} in `zoo approvals`: {quote(calls)}")
    lines += [f"Question {id} in `zoo inbox`: {quote(text)}" for id, text in waiting["questions"].items()]
    if waiting["unread"]:
        lines.append(f"{counted(waiting['unread'], 'unread message')} in `zoo inbox`")
    if found["dead_letters"]:
        lines.append(f"{counted(found['dead_letters'], 'dead letter')} in `zoo signals --dead`")
    lines += [f"{'The fleet' if soul == '*' else soul} is {hold}" for soul, hold in waiting["held"].items()]
    errors = [failure["error"][:100] for failure in found["failures"] if failure["error"]]
    alerts = (alert["text"] for alert in found["alerts"] if alert["open"])
    return lines + [quote(text) for text in alerts if not any(error in text for error in errors)]


def _done(done: Finished, quote: Quote) -> str:
    facts = [f"{done['count']:,} times"] if done["count"] > 1 else []
    if done["silent"]:
        facts.append("nothing to report" if done["silent"] == done["count"] else f"{done['silent']:,} silent")
    if done["cost"]:
        facts.append(dollars(done["cost"]))
    return f"{done['soul']}: {quote(done['title'])}" + (f" ({', '.join(facts)})" if facts else "")


def _finished(db: Database, since: float, until: float) -> list[Finished]:
    """List the operator's requests and then the jobs, each the dearest first."""
    if not db.has(tasks.SCHEMA):  # A command may find the database of an older version.
        return []
    db.connection.create_function("is_silent", 1, is_silent)
    rows = db.rows(
        """SELECT soul, title, count(*) AS count, sum(asker = ?2 AND is_silent(coalesce(result, ''))) AS silent,
        total((SELECT total(cost) FROM runs WHERE thread = tasks.id AND serves != '' AND started >= ?4)) AS cost
        FROM tasks WHERE asker IN (?1, ?2) AND title != ?3 AND updated >= ?4 AND updated < ?5 AND state = 'done'
        AND error IS NULL AND id NOT IN (SELECT thread FROM open_requests)
        GROUP BY asker, soul, title ORDER BY asker = ?2, cost DESC, max(updated) LIMIT 1000""",
        *(OPERATOR, PRIME, tasks.DUTY, since, until),
    )
    return cast(list[Finished], rows)


def _waiting(db: Database) -> Waiting:
    sql = "SELECT soul || ' ' || method, count(*) FROM approvals WHERE state = 'pending' GROUP BY 1 ORDER BY min(id)"
    messages = [message for message in InboxStore(db).listed() if message["soul"] != PRIME]
    return {
        "calls": dict(db.run(sql).fetchall()),
        "questions": {
            message["id"]: f"{message['soul']}: {message['text']}" for message in messages if message["open"]
        },
        "unread": sum(not (message["open"] or message["copied_to"]) for message in messages),
        "held": dict(db.run("SELECT soul, hold FROM holds").fetchall()),
    }
