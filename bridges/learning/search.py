"""Finds the texts that bear on a prompt: by their words with FTS5, and by their meaning too if there is a model."""

import json
import logging
import re
import sqlite3
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from zoolib import words
from zoolib.errors import Busy, ZooError

if TYPE_CHECKING:
    from bridges.learning.meaning import Meaning, Vectors

T = TypeVar("T")
MAX_QUERY_CHARS = 2000
MAX_TERMS = 32
MAX_FRAGMENTS = 128  # Of text without spaces, which gives one for almost every letter.
MAX_RANKED = 300  # Matches that one search scores. It bounds the time, however large the index grows.
MAX_COUNTS = 4096  # Terms whose count of matches is kept.
CANDIDATES = 20
EMBEDDED_AT_ONCE = 16
# The least cosine at which a text counts though it shares no word: to be shown unasked, and in answer to a search.
NEAR, PLAUSIBLE = 0.3, 0.15

# The stemmer gives "deploy" and "deployment" different stems, so a search for one is a search for both.
_SPLIT_STEM = re.compile(r"(\w+[aeo]y)(?:s|ed|ing|ments?)?")
_TOKENIZER = "porter ascii"  # It only stems English: `words.spaced` has split and folded the text.
_TEXTS = f"fts5(text UNINDEXED, words, tokenize = '{_TOKENIZER}')"
# Prefixed, because another fleet may keep tables of its own in a file of the same name.
_SCHEMA = f"""
    CREATE VIRTUAL TABLE IF NOT EXISTS zoo_texts USING {_TEXTS};
    CREATE TABLE IF NOT EXISTS zoo_vectors (text INTEGER PRIMARY KEY, model TEXT NOT NULL, vector BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS zoo_sources (name TEXT PRIMARY KEY, mark TEXT NOT NULL);
"""
# The index that was first released held no `words`. Its texts keep their ids, and so their vectors.
_ADD_WORDS = f"""
    CREATE VIRTUAL TABLE zoo_new_texts USING {_TEXTS};
    INSERT INTO zoo_new_texts (rowid, text, words) SELECT rowid, text, spaced(text) FROM zoo_texts;
    DROP TABLE zoo_texts;
    ALTER TABLE zoo_new_texts RENAME TO zoo_texts;
"""

log = logging.getLogger(__name__)


def _forms(term: str) -> list[str]:
    return [found[1], f"{found[1]}ment"] if (found := _SPLIT_STEM.fullmatch(term)) else [term]


class _Stemmer:
    """Stems words as the index does. FTS5 reveals stems only of a text that it holds, so the words are inserted."""

    def __init__(self) -> None:
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.executescript(
            f"""CREATE VIRTUAL TABLE words USING fts5(text, tokenize = '{_TOKENIZER}');
            CREATE VIRTUAL TABLE stems USING fts5vocab(words, instance)"""
        )

    def stems(self, texts: list[str]) -> list[set[str]]:
        """Give the stems of each text."""
        said = (" ".join(_forms(word)[0] for word in words.whole_words(text[:MAX_QUERY_CHARS])) for text in texts)
        found: list[set[str]] = [set() for _ in texts]
        try:
            self._db.executemany("INSERT INTO words (rowid, text) VALUES (?, ?)", enumerate(said))
            for number, stem in self._db.execute("SELECT doc, term FROM stems"):
                found[number].add(stem)
        finally:
            self._db.rollback()
        return found


class Index:
    """A database that is only a cache of files, and so is made again when it is lost or damaged.

    A subclass names its own tables in `schema`, and reads what is new in `catch_up`. Safe from any thread.
    """

    schema = ""
    db: sqlite3.Connection

    def __init__(self, path: Path) -> None:
        self.path = path
        self.meaning: Meaning | None = None
        self._lock = threading.RLock()
        self._left_as: tuple[int, ...] | None = None
        self._vectors: Vectors | None = None
        self._counts: dict[str, int] = {}

    def catch_up(self) -> None:
        raise NotImplementedError

    def fresh(self, work: Callable[[], T]) -> T:
        """Do `work` on an index that is whole and up to date."""
        with self._lock:
            try:
                return self._attempt(work)
            except sqlite3.DatabaseError as error:
                if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                    raise Busy(f"another program keeps {self.path} locked; try again") from None
                log.warning("%s is damaged (%s), and is being rebuilt", self.path, error)
            try:
                for suffix in ("", "-journal", "-wal", "-shm"):
                    Path(f"{self.path}{suffix}").unlink(missing_ok=True)
                return self._attempt(work)
            except (sqlite3.DatabaseError, OSError) as error:
                raise ZooError(f"{self.path} cannot be rebuilt: {error}. Check its folder and its disk.") from None

    def close(self) -> None:
        with self._lock:
            if hasattr(self, "db"):
                self.db.close()
            self._left_as = None

    def add_text(self, id: int, text: str) -> None:
        self.db.execute("INSERT INTO zoo_texts (rowid, text, words) VALUES (?, ?, ?)", (id, text, words.spaced(text)))
        self.forget()

    def drop_text(self, id: int) -> None:
        self.db.execute("DELETE FROM zoo_texts WHERE rowid = ?", (id,))
        self.db.execute("DELETE FROM zoo_vectors WHERE text = ?", (id,))
        self.forget()

    def forget(self) -> None:
        """Drop what was worked out from the texts, since they have changed."""
        self._vectors = None
        self._counts.clear()

    def rank(self, query: str, among: list[int] | None = None, near: float = NEAR, shared: int = 1) -> list[int]:
        """Give the ids of the texts that are `near` to `query` or have `shared` of its words, best first."""
        scores = self._by_words(query := query[:MAX_QUERY_CHARS], among)
        if shared > 1 and scores:
            scores = {id: scores[id] for id, count in self._shared(query, list(scores)) if count >= shared}
        if (meaning := self.meaning) and meaning.is_ready:
            scores = meaning.blend(query, self._gathered(meaning), scores, among, near)
        return sorted(scores, key=lambda id: (-scores[id], -id))[:CANDIDATES]

    def embed_some(self) -> bool:
        """Give vectors to a few of the texts that have none, and return whether there were any."""
        if not self.meaning or not self.meaning.is_ready:
            return False
        sql = """SELECT rowid, text FROM zoo_texts WHERE rowid IN (
            SELECT id FROM zoo_texts_docsize EXCEPT SELECT text FROM zoo_vectors WHERE model = ? LIMIT ?)"""
        rows = self.db.execute(sql, (self.meaning.name, EMBEDDED_AT_ONCE)).fetchall()
        if not (vectors := self.meaning.embed([text for _, text in rows])):
            return False
        for (id, _), vector in zip(rows, vectors, strict=True):
            self.db.execute("REPLACE INTO zoo_vectors VALUES (?, ?, ?)", (id, self.meaning.name, vector))
            self._vectors = None
        return True

    def _gathered(self, meaning: "Meaning") -> "Vectors":
        """Return the vectors of all texts. They are cached once every text has one."""
        if self._vectors and self._vectors.model == meaning.name:
            return self._vectors
        is_partial = self.embed_some()
        rows = self.db.execute("SELECT text, vector FROM zoo_vectors WHERE model = ?", (meaning.name,))
        vectors = meaning.gather(rows.fetchall())
        self._vectors = vectors if meaning.is_ready and not is_partial else None
        return vectors

    @cached_property
    def _stemmer(self) -> _Stemmer:
        return _Stemmer()

    def _shared(self, query: str, ids: list[int]) -> Iterator[tuple[int, float]]:
        """Count the words that a query shares with each of these texts."""
        texts = [self.db.execute("SELECT text FROM zoo_texts WHERE rowid = ?", (id,)).fetchone()[0] for id in ids]
        asked, *found = self._stemmer.stems([query, *texts])
        for id, text, stems in zip(ids, texts, found, strict=True):
            yield id, len(asked & stems) + words.shared_without_spaces(query, text)

    def _matches(self, term: str) -> int:
        """Count the texts that hold a term. A miss is cheap and is not kept, since prompts bring new words for ever."""
        if term in self._counts:
            return self._counts[term]
        sql = "SELECT count(*) FROM (SELECT 1 FROM zoo_texts WHERE zoo_texts MATCH ? LIMIT ?)"
        if count := int(self.db.execute(sql, (term, MAX_RANKED)).fetchone()[0]):
            if len(self._counts) >= MAX_COUNTS:
                self._counts.clear()
            self._counts[term] = count
        return count

    def _by_words(self, query: str, among: list[int] | None) -> dict[int, float]:
        """Score the texts by the query's rarest words. A common word would cost the most and say the least."""
        terms = words.whole_words(query)[:MAX_TERMS] + words.fragments(query)[:MAX_FRAGMENTS]
        quoted = [f'"{words.spaced(form)}"' for term in terms for form in _forms(term)]
        matches = Counter({term: self._matches(term) for term in quoted})
        chosen, room = [], MAX_RANKED
        for term, found in reversed((+matches).most_common()):
            if (room := room - found) >= 0:
                chosen.append(term)
        if not chosen:
            return {}
        only = "" if among is None else f"AND +rowid IN (SELECT value FROM json_each('{json.dumps(among)}'))"
        sql = f"""SELECT * FROM (SELECT rowid, -bm25(zoo_texts) AS score FROM zoo_texts WHERE zoo_texts MATCH ? {only}
            ORDER BY rowid DESC LIMIT ?) ORDER BY score DESC LIMIT ?"""
        return dict(self.db.execute(sql, (" OR ".join(chosen), MAX_RANKED, CANDIDATES)))

    def _attempt(self, work: Callable[[], T]) -> T:
        try:
            if self._left_as is None or self._left_as != self._identity():
                self._open()
            with self.db:
                self.catch_up()
                result = work()
        except BaseException:
            self.close()
            raise
        self._left_as = self._identity()
        return result

    def _open(self) -> None:
        self.close()
        if self.path.is_symlink():
            raise sqlite3.DatabaseError("it is a link")
        self.forget()
        self.db = sqlite3.connect(self.path, timeout=5, check_same_thread=False, isolation_level="IMMEDIATE")
        if self.db.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
            raise sqlite3.DatabaseError("it fails its check")
        schema = _SCHEMA + self.schema
        names = set(re.findall(r"IF NOT EXISTS (\w+)", schema))
        present = names & {name for (name,) in self.db.execute("SELECT name FROM sqlite_schema")}
        if present and present != names:
            raise sqlite3.DatabaseError("it lacks a table")
        self.db.executescript("PRAGMA synchronous = OFF;" + ("" if present else f"BEGIN IMMEDIATE; {schema} COMMIT"))
        if not self.db.execute("SELECT 1 FROM pragma_table_info('zoo_texts') WHERE name = 'words'").fetchall():
            self.db.create_function("spaced", 1, words.spaced)
            self.db.executescript(f"BEGIN IMMEDIATE; {_ADD_WORDS} COMMIT")

    def _identity(self) -> tuple[int, ...]:
        try:
            info = self.path.lstat()
        except FileNotFoundError:
            return ()
        return info.st_ino, info.st_size, info.st_mtime_ns
