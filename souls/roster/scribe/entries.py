"""Puts a signal into words for the log. No I/O."""

import re

from pydantic import ValidationError

from bridges.fleet.account import Account
from bridges.host.messages import GivenSignal, Json
from souls.roster import markdown
from souls.roster.markdown import counted, inert
from zoolib.text import one_line, some, to_json
from zoolib.urls import without_keys

MOST_NAMED = 5
_ASKED = {"operator": "your request", "soul": "a soul's request", "stranger": "a request from outside"}
_ENDED = {"ok": "finished", "partial": "partly failed at", "failed": "failed at", "cancelled": "was stopped in"}
_ROUTINE = re.compile(r"- \S+ \S+ \*\*[\w-]+\*\* (finished (?!.* Wrote )|from [\w-]+: run \d+ ok `)")
_TASK = re.compile("[0-9a-f]{64}")


def words_for(signal: GivenSignal) -> str:
    """Word an entry. A scheduled run that ended well with nothing to show gets none."""
    data, sender = signal["data"], inert(signal["from"], 64) + ("" if signal["verified"] else " (unverified)")
    if signal.get("private"):
        text = "(in a private conversation)"
    elif signal["signal"] == "task_complete" and signal["verified"] and (account := _account(data)):
        return "" if _is_idle(account) else f"**{sender}** {_of_run(account, signal['thread'])}"
    else:
        text = str(data.get("text") or _of_lists(signal["signal"], data) or to_json(data))
    text = without_keys(one_line(text, 500))
    return f"**{signal['signal']}** from {sender}: {inert(text, 500)}"


def is_routine(entry: str) -> bool:
    return bool(_ROUTINE.match(entry))


def _account(data: Json) -> Account | None:
    try:
        return Account.model_validate(data)
    except ValidationError:
        return None


def _is_idle(account: Account) -> bool:
    is_quiet = account.silent or (account.by, account.kind) == ("schedule", "duty")
    return is_quiet and account.outcome == "ok" and not (account.files or account.others)


def _of_run(account: Account, thread: str) -> str:
    ending = f": {inert(account.summary)}" if account.summary else "."
    words = [f"{_ENDED[account.outcome]} {_work(account)}{ending}"]
    if written := _written(account):
        words.append(f"Wrote {written}.")
    is_told = account.outcome == "ok" and account.kind == "duty" and (account.summary or not written)
    if _TASK.fullmatch(thread) and not is_told:
        words.append(f"See `zoo {'changes' if written and account.outcome == 'ok' else 'task'} {thread[:8]}`.")
    return " ".join(words)


def _work(account: Account) -> str:
    if account.kind == "question":
        return _ASKED.get(account.by, "a job")
    return {"duty": "its duty", "answer": "a further step of a task"}.get(account.kind or "", "a run")


def _written(account: Account) -> str:
    """Name the files. A duty's summary has said what matters, so only the page or two that it keeps are added."""
    files, others = account.files, list(account.others.items())[:MOST_NAMED]
    if account.summary:
        pages = [path for path in files if path.endswith(".md")]
        files, others = pages if pages[2:] == [] else [], []
    named = [markdown.link(p, p.removeprefix("wiki/")) if p.startswith("wiki/") else inert(p) for p in files]
    return ", ".join(named + [f"{counted(count, 'file')} in {inert(folder, 64)}" for folder, count in others])


def _of_lists(type: str, data: Json) -> str:
    """Word the lists of a `store_update` or a `config_change`."""
    verbs = {
        "store_update": {key: key for key in ("added", "changed", "removed")},
        "config_change": {"keys": "changed"},
    }
    counts, parts = data["counts"] if isinstance(data.get("counts"), dict) else {}, []
    for key, verb in verbs.get(type, {}).items():
        if isinstance(names := data.get(key), list) and names:
            total = counts[key] if isinstance(counts.get(key), int) else None
            parts.append(f"{verb} {some(list(map(str, names)), MOST_NAMED, total)}")
    return "; ".join(parts)
