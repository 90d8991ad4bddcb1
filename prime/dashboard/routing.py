"""What a file in `routes/` is made of: queries that read the Zoo's state, and the control methods that it allows."""

import sqlite3
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Annotated, Any, Self, TypeVar

from pydantic import ConfigDict, Field, validate_call

from bridges.host.paths import Roots
from identities.secrets import Mask
from prime.home.secrets import secret_store
from prime.settings.schema import Settings
from zoolib.database import Database, Row
from zoolib.errors import ZooError

PAGE = 100
_ANY_TYPE = ConfigDict(arbitrary_types_allowed=True)

F = TypeVar("F", bound=Callable[..., Any])
Number = Annotated[int, Field(ge=0, lt=2**63)]
Words = Annotated[str, Field(max_length=1024)]


class Reader:
    """A query's first argument. It has a read-only connection of its own, so it works in a thread and with no Prime."""

    def __init__(self, roots: Roots, settings: Settings) -> None:
        self.roots, self.settings = roots, settings

    @cached_property
    def db(self) -> Database:
        return Database(self.roots.database, readonly=True)

    @cached_property
    def mask(self) -> Mask:
        (mask := Mask()).learn(secret_store(self.roots).read().values())
        return mask

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if "db" in vars(self):
            self.db.close()
        if isinstance(error, sqlite3.OperationalError) and str(error).startswith("no such table"):
            raise ZooError("this view needs data that the Zoo adds at its first start after an upgrade; run `zoo up`")

    def newest(self, table: str, columns: str, order: str, terms: Mapping[str, object]) -> list[Row]:
        """Give one page of rows, newest first. A term whose value is None is left out."""
        given = {term: value for term, value in terms.items() if value is not None}
        sql = f"SELECT {columns} FROM {table} WHERE {' AND '.join(given) or 1} ORDER BY {order} DESC LIMIT {PAGE}"
        return self.db.rows(sql, *given.values())


class Routes:
    def __init__(self, *actions: Callable[..., Any]) -> None:
        """Offer each of these control methods as `/api/call/<name>`."""
        self.actions = {method.__name__ for method in actions}
        self.queries: dict[str, Callable[..., Any]] = {}

    def query(self, function: F) -> F:
        """Offer a function of a `Reader` as `/api/read/<name>`, with the address's parameters as its arguments."""
        self.queries[function.__name__] = validate_call(config=_ANY_TYPE)(function)
        return function

    def include(self, other: "Routes") -> None:
        if twice := self.queries.keys() & other.queries.keys():
            raise ValueError(f"two queries are named {min(twice)}")
        self.actions |= other.actions
        self.queries |= other.queries
