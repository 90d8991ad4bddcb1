"""Hard daily token budgets. Tokens are reserved on disk before a call, so a crash cannot refund them."""

from collections.abc import Callable
from dataclasses import dataclass

from bridges.declare import Share
from bus.database import Database, Row, Schema
from identities.errors import Denied

SMALLEST_REPLY = 64
SMALL_BUDGET = 20_000  # Below this, reserving the most that a prompt can cost would refuse a first turn.
OVER_BUDGET = "over budget"

SCHEMA = Schema(
    "spending",
    [
        """
        CREATE TABLE spending (
            day TEXT NOT NULL, soul TEXT NOT NULL, tokens INTEGER NOT NULL, charged INTEGER NOT NULL,
            cost REAL NOT NULL, PRIMARY KEY (day, soul)) WITHOUT ROWID
        """,
        """
        CREATE TABLE spending_day (day TEXT NOT NULL, calendar TEXT NOT NULL);
        INSERT INTO spending_day SELECT coalesce(max(day), ''), coalesce(max(day), '') FROM spending
        """,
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
    most: int = 0  # That the prompt can cost.
    margin: int = 0  # By which the prompt may outdo its estimate. Shares lie within a budget, and need none.


class Spending:
    """`tokens` is what the provider reported. `charged`, which the budget counts, is never implausibly low,
    and never takes more from the fleet than the soul had left.
    """

    def __init__(
        self,
        db: Database,
        today: Callable[[], str],
        limits: Callable[[str], Limits],
        on_refusal: Callable[[str | None, str], None],
        on_overrun: Callable[[str, str], None] = lambda soul, text: None,
    ) -> None:
        """`on_refusal` hears whose budget refused a call, with None for the fleet's, and why.

        `on_overrun` hears of a bill that is higher than its call can honestly have cost.
        """
        self._on_overrun = on_overrun
        self._db, self._today, self._limits, self._on_refusal = db, today, limits, on_refusal
        db.migrate(SCHEMA)

    def day(self) -> str:
        """The day that is charged. Only a calendar that moves forward changes it, so a step back reopens no budget."""
        day, calendar = self._db.run("SELECT day, calendar FROM spending_day").fetchone()
        return today if (today := self._today()) > calendar else str(day)

    def by_soul(self) -> dict[str, Row]:
        return {row["soul"]: row for row in self._db.rows("SELECT * FROM spending WHERE day = ?", self.day())}

    def history(self, days: int) -> list[Row]:
        return self._db.rows("SELECT * FROM spending WHERE day > date(?, ?) ORDER BY day", self.day(), f"-{days} days")

    def room(self, soul: str, needed: int = SMALLEST_REPLY) -> int:
        """The tokens that this soul may still spend today, if that is at least `needed`."""
        self._note_calendar()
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

    def reserve(self, soul: str, prompt: int, reply: int, shares: tuple[Share, ...] = (), most: int = 0) -> Reservation:
        """Hold the prompt's tokens, or the `most` that they can be, and as many for the reply as the budgets allow."""
        limits, needed = self._limits(soul), prompt + min(reply, SMALLEST_REPLY)
        margin = max(0, most - prompt) if min(limits.soul, limits.fleet) >= SMALL_BUDGET else 0
        left = min([self.room(soul, needed + margin) - margin, *(share.left for share in shares)])
        if left < needed:
            raise Denied(f"its share of the budget has {max(left, 0):,} tokens left, and this call needs {needed:,}")
        held = Reservation(self.day(), soul, prompt, min(reply, left - prompt), shares, max(most, prompt), margin)
        self._add(held, 0, held.prompt + held.reply, 0, margin)
        return held

    def settle(self, held: Reservation, tokens: int, charged: int, cost: float) -> None:
        spent = self._db.value("SELECT charged FROM spending WHERE day = ? AND soul = ?", held.day, held.soul)
        left = max(0, self._limits(held.soul).soul - (spent or 0))
        self._add(held, tokens, min(charged - held.prompt - held.reply, held.margin + left), cost, -held.margin)
        if tokens > (possible := held.most + held.reply):
            self._on_overrun(
                held.soul,
                f"The model endpoint billed {held.soul} {tokens:,} tokens for a call that can cost {possible:,}. It "
                "miscounts, adds a prompt of its own or ignores max_tokens, so no budget can bound its bill. Check it.",
            )

    def prune(self) -> None:
        self._note_calendar()
        self._db.run("DELETE FROM spending WHERE day < date(?, '-400 days')", self.day())

    def _note_calendar(self) -> None:
        """After a step back, the next midnight then ends the day, however far ahead the clock had been."""
        self._db.run("UPDATE spending_day SET day = ?1, calendar = ?2 WHERE calendar != ?2", self.day(), self._today())

    def _add(self, held: Reservation, tokens: int, charged: int, cost: float, margin: int) -> None:
        for share in held.shares:
            share.left -= charged
        self._db.run(
            """INSERT INTO spending VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
            tokens = tokens + excluded.tokens, charged = charged + excluded.charged, cost = cost + excluded.cost""",
            *(held.day, held.soul, tokens, charged + margin, cost),
        )
