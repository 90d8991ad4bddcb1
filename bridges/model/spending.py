"""Hard daily token budgets. Tokens are reserved on disk before a call, so a crash cannot refund them."""

from collections.abc import Callable
from dataclasses import dataclass

from bridges.declare import Share
from bus.database import Database, Row, Schema
from identities.errors import Denied

SMALLEST_REPLY = 64
OVER_BUDGET = "over budget"

SCHEMA = Schema(
    "spending",
    [
        """
        CREATE TABLE spending (
            day TEXT NOT NULL, soul TEXT NOT NULL, tokens INTEGER NOT NULL, charged INTEGER NOT NULL,
            cost REAL NOT NULL, PRIMARY KEY (day, soul)) WITHOUT ROWID
        """
    ],
)


@dataclass(frozen=True)
class Limits:
    soul: int
    fleet: int


@dataclass(frozen=True)
class Reservation:
    day: str
    soul: str
    prompt: int
    reply: int
    shares: tuple[Share, ...] = ()


class Spending:
    """`tokens` is what the provider reported. `charged`, which the budget counts, is never implausibly low."""

    def __init__(
        self,
        db: Database,
        today: Callable[[], str],
        limits: Callable[[str], Limits],
        on_refusal: Callable[[str | None, str], None],
    ) -> None:
        """`on_refusal` hears whose budget refused a call, with None for the fleet's, and why."""
        self._db, self._today, self._limits, self._on_refusal = db, today, limits, on_refusal
        db.migrate(SCHEMA)

    def day(self) -> str:
        """Today, or tomorrow if that has been spent in: a step back over midnight reopens no budget."""
        today = self._today()
        return max(today, self._db.value("SELECT max(day) FROM spending WHERE day = date(?, '+1 day')", today) or "")

    def by_soul(self) -> dict[str, Row]:
        return {row["soul"]: row for row in self._db.rows("SELECT * FROM spending WHERE day = ?", self.day())}

    def history(self, days: int) -> list[Row]:
        return self._db.rows("SELECT * FROM spending WHERE day > date(?, ?) ORDER BY day", self.day(), f"-{days} days")

    def room(self, soul: str, needed: int = SMALLEST_REPLY) -> int:
        """The tokens that this soul may still spend today, if that is at least `needed`."""
        limits, spent = self._limits(soul), {name: row["charged"] for name, row in self.by_soul().items()}
        left, whose, limit, key = min(
            (limits.soul - spent.get(soul, 0), soul, limits.soul, f"souls.{soul}.daily_tokens"),
            (limits.fleet - sum(spent.values()), "the fleet", limits.fleet, "budget.daily_tokens"),
        )
        if left < needed:
            why = (
                f"{OVER_BUDGET}: {whose}'s daily budget of {limit:,} tokens has {max(left, 0):,} left, and this call "
                f"needs {needed:,}. Wait until tomorrow, or raise {key}."
            )
            self._on_refusal(soul if whose == soul else None, why)
            raise Denied(why)
        return int(left)

    def reserve(self, soul: str, prompt: int, reply: int, shares: tuple[Share, ...] = ()) -> Reservation:
        """Hold the prompt's tokens, and as many for the reply as the budgets allow."""
        needed = prompt + min(reply, SMALLEST_REPLY)
        left = min([self.room(soul, needed), *(share.left for share in shares)])
        if left < needed:
            raise Denied(f"its share of the budget has {max(left, 0):,} tokens left, and this call needs {needed:,}")
        held = Reservation(self.day(), soul, prompt, min(reply, left - prompt), shares)
        self._add(held, 0, held.prompt + held.reply, 0)
        return held

    def settle(self, held: Reservation, tokens: int, charged: int, cost: float) -> None:
        self._add(held, tokens, charged - held.prompt - held.reply, cost)

    def prune(self) -> None:
        self._db.run("DELETE FROM spending WHERE day < date(?, '-400 days')", self.day())

    def _add(self, held: Reservation, tokens: int, charged: int, cost: float) -> None:
        for share in held.shares:
            share.left -= charged
        self._db.run(
            """INSERT INTO spending VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
            tokens = tokens + excluded.tokens, charged = charged + excluded.charged, cost = cost + excluded.cost""",
            *(held.day, held.soul, tokens, charged, cost),
        )
