"""Says where a post comes from. A soul only names the source; what the operator reads of it is Prime's own record."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from bridges.authority.approvals import Approvals
from bridges.authority.gate import Gate
from bridges.changes.service import Changed, Changes
from bridges.files.tree import MAX_FILE_BYTES
from bridges.host.service import Service
from bridges.nostr.capability import SIGNAL_SOURCE, Post, Provenance
from bridges.nostr.publish_mark import as_post, marked_body
from bridges.run import Run
from bus.log import SignalLog
from bus.signal import BROADCAST
from zoolib.database import Database, Schema
from zoolib.errors import ZooError
from zoolib.folder import Folder, Missing, split
from zoolib.text import one_line, visible

SCHEMA = Schema(
    "post_sources",
    [
        """
        CREATE TABLE page_writers (
            path TEXT PRIMARY KEY, writer TEXT NOT NULL, run INTEGER NOT NULL, changed_ns INTEGER NOT NULL
        ) WITHOUT ROWID
        """
    ],
)
_WRITERS = ("file_write", "file_append", "file_move")


@dataclass(eq=False)
class PostSources(Service, Provenance):
    folders: Mapping[str, Folder]
    db: Database
    signals: SignalLog
    approvals: Approvals
    gate: Gate
    changes: Changes

    def __post_init__(self) -> None:
        self.db.migrate(SCHEMA)
        self._marked: dict[str, int] = {}  # The version at which each waiting post's page was last seen with its mark.
        self.gate.watchers.append(self._note_writer)  # It also hears of a write that changed no byte.
        self.changes.changed.listen(self._note_writers)

    def marked_page(self, page: str) -> str:
        folder, path = self.folders["wiki"], _in_wiki(page)
        if (body := marked_body(folder.read_text(path, MAX_FILE_BYTES))) is None:
            raise Missing(f"{page} is not marked `publish: true`")
        return body

    def note_reading(self, run: Run, page: str) -> None:
        self.changes.marks.read_now(run.seen, page)

    def provenance(self, soul: str, post: Post) -> str:
        if post.source.startswith(SIGNAL_SOURCE):
            return self._of_signal(soul, post)
        if not post.source:
            return ""
        opening = post.text.removesuffix(" …").strip()
        is_quoted = opening in as_post(self.marked_page(post.source))
        words = "The words are the page's own." if is_quoted else f"The words are not the page's; {soul} offers them."
        return f"From {post.source}, {self._writer_of(post.source)}. {words}"

    def withdrawn(self) -> Iterator[tuple[int, str]]:
        """Give the approval of each waiting post whose page is gone or has lost its mark, with the reason."""
        seen, self._marked = self._marked, {}
        for id, page in self._waiting_pages():
            try:
                if (version := self._version(page)) != seen.get(page):
                    self.marked_page(page)
                self._marked[page] = version
            except Missing as error:
                if self.folders["wiki"].root.is_dir():  # A disk that is away has unmarked nothing.
                    yield id, f"Its page is gone or unmarked: {error}."
            except ZooError:  # Whether it is marked is unknown, so it waits. Approving it would fail.
                continue

    async def prune(self, before: float) -> None:
        wiki = self.folders["wiki"]
        for row in self.db.rows("SELECT path FROM page_writers WHERE changed_ns < ?", int(before * 1e9)):
            with suppress(ZooError):
                if wiki.root.is_dir() and not wiki.exists(_in_wiki(row["path"])):
                    self.db.run("DELETE FROM page_writers WHERE path = ?", row["path"])

    def _waiting_pages(self) -> Iterator[tuple[int, str]]:
        """Give the approval and the source of each waiting post that tells of a wiki page."""
        for approval in self.approvals.in_state("pending"):
            source = approval["arguments"].get("source") if approval["method"] == "nostr_publish" else None
            if isinstance(source, str) and not source.startswith(SIGNAL_SOURCE):
                yield approval["id"], source

    def _of_signal(self, soul: str, post: Post) -> str:
        signal = self.signals.get(post.source.removeprefix(SIGNAL_SOURCE))
        if signal is None or signal.to not in (soul, BROADCAST):
            return f"From a signal that the log does not show {soul} to have got."
        sender = signal.principal
        if signal.sender != sender:
            sender += f" (it gives its name as {one_line(signal.sender, 64)})"
        words = "word for word" if signal.data.get("text") == post.text else "in other words"
        return f"From a {signal.type} signal of {sender}, {words}."

    def _writer_of(self, page: str) -> str:
        row = self.db.row("SELECT * FROM page_writers WHERE path = ?", "/".join(split(page)))
        if row is None:
            return "written by you or by a program, with no record of a soul"
        since = "" if row["changed_ns"] == self._version(page) else ", and changed since by you or by a program"
        return f"written by {row['writer']}" + (f" in run {row['run']}" if row["run"] else "") + since

    def _note_writer(self, run: Run, event: str, cap: str, method: str, result: object) -> None:
        if (event, cap) == ("done", "files") and method in _WRITERS:
            page = str(result).removeprefix("wrote ").partition("\n")[0]
            if page.startswith("wiki/") and page.lower().endswith(".md"):
                with suppress(ZooError):
                    values = page, run.soul, run.id, self._version(page)
                    self.db.run("REPLACE INTO page_writers VALUES (?, ?, ?, ?)", *values)

    def _note_writers(self, changed: Changed) -> None:
        pages = {p: at for p, at in changed.written.items() if p.startswith("wiki/") and p.lower().endswith(".md")}
        with self.db.transaction():
            for page, version in pages.items():
                values = visible(page), changed.run.soul, changed.run.id, version
                self.db.run("REPLACE INTO page_writers VALUES (?, ?, ?, ?)", *values)

    def _version(self, page: str) -> int:
        return self.folders["wiki"].stat(_in_wiki(page)).st_ctime_ns


def _in_wiki(page: str) -> str:
    return "/".join(split(page)[1:])
