"""The calls that wait for the operator, and those lately decided."""

from typing import TypedDict, cast

from bridges.authority.approvals import Approvals
from bridges.declare import capabilities
from bridges.files.guard import real
from bridges.files.messages import Write
from bridges.files.service import TopFolders
from bridges.files.text import SavedText, Splice, version_of
from bridges.files.tree import ANY, MAX_EDITED_BYTES, Tree
from bridges.host.authority import Approval
from prime.authority.granting import standing_caps
from prime.control.api import ApprovalApi
from prime.dashboard.routing import Number, Reader, Routes
from prime.history import tasks
from zoolib.clock import Clock
from zoolib.diffs import hunks
from zoolib.errors import UsageError

routes = Routes(ApprovalApi.approve, ApprovalApi.deny, ApprovalApi.edit_approval)


class Source(TypedDict):
    id: str
    title: str
    asker: str


class Waiting(Approval):
    task: Source | None
    rule: str  # The standing rule by which it waits, if any. Its provenance has the reasons of its own.
    may_repeat: bool  # Whether a yes can let its like pass for a time.


class ApprovalLists(TypedDict):
    pending: list[Waiting]
    decided: list[Approval]


@routes.query
def approvals(zoo: Reader) -> ApprovalLists:
    store = Approvals(zoo.db, Clock())
    zoo.db.run("BEGIN")  # One snapshot, so that a call that is being decided is in just one list.
    caps = standing_caps(zoo.settings) if (waiting := store.in_state("pending")) else {}
    pending = [_explained(zoo, its, caps.get(its["soul"], {}).get("approve", [])) for its in waiting]
    return {"pending": pending, "decided": store.decided(20)}


@routes.query
def approval_diff(zoo: Reader, id: Number) -> list[str]:
    """Compare a file as it is now with what a waiting write would make of it."""
    approval = Approvals(zoo.db, Clock()).get(id)
    if approval["method"] != "file_write":
        raise UsageError(f"approval {id} writes no file")
    write, folders = Write(**approval["arguments"]), TopFolders(zoo.roots)
    folders.added = {name: real(path) for name, path in zoo.settings.folders.items()}
    folder, path = Tree(folders, zoo.mask).locate(write.path)
    saved = folder.read(path, MAX_EDITED_BYTES) if (exists := folder.exists(path)) else b""
    if exists and write.version not in (None, ANY, version_of(saved)):
        raise UsageError("the file has changed since this was asked, so the write would fail; deny it")
    old = SavedText(saved, zoo.mask)
    splices = [Splice(edit.line - 1, edit.line - 1 + edit.drop, edit.text) for edit in write.edits or ()]
    new = SavedText(old.spliced(splices) if write.text is None else old.rewritten(write.text), zoo.mask)
    return list(hunks(old.shown, new.shown))


def _explained(zoo: Reader, approval: Approval, held: list[str]) -> Waiting:
    soul, cap, method = approval["soul"], approval["cap"], approval["method"]
    kind = capabilities().get(cap)
    names = [cap, method, *([kind.asks_like.get(method)] if kind else [])]
    listed = next((name for name in names if name in held), None)
    always = bool(kind and method in kind.always_ask)
    if always:
        rule = f"Every `{method}` waits for you."
    elif listed:
        rule = f"`{listed}` is on {soul}'s `approve` list."
    else:
        rule = "" if approval["provenance"].partition("\n")[0] else f"It needs your approval under {soul}'s grant."
    sql = "SELECT id, title, asker FROM tasks WHERE id = ?"
    # The Zoo may not have run since an upgrade.
    task = cast(Source | None, zoo.db.row(sql, approval["thread"])) if zoo.db.has(tasks.SCHEMA) else None
    may_repeat = bool(listed) and not (always or approval["helper"] or approval["party"])
    return {**approval, "task": task, "rule": rule, "may_repeat": may_repeat}
