"""Enforces the daily budgets of tokens and dollars. A call is reserved on disk first, so a crash refunds nothing."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn, TypedDict, cast

from bridges.model.prices import UNPRICED, Prices
from bridges.run import Share
from zoolib.database import Database, Schema
from zoolib.errors import Denied
from zoolib.text import dollars

SMALLEST_REPLY = 64
AMPLE_REPLY = 4096  # A call that others' reservations leave less waits until they are settled.
SMALL_BUDGET = 20_000  # Tokens, or their price. Below this, reserving a prompt's worst case would refuse a first turn.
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
        "ALTER TABLE spending ADD charged_cost REAL NOT NULL DEFAULT 0; UPDATE spending SET charged_cost = cost",
    ],
)


class Spent(TypedDict):
    """What one soul spent on one day."""

    day: str
    soul: str
    tokens: int  # As the provider reported them.
    cost: float
    charged: int  # As the budgets count them.
    charged_cost: float


@dataclass(frozen=True)
class Amount:
    tokens: int = 0
    cost: float = 0


@dataclass(frozen=True)
class Limits:
    soul: Amount
    fleet: Amount


@dataclass(frozen=True)
class Need:
    """What a call asks for, in tokens."""

    prompt: int  # An estimate.
    reply: int
    most: int = 0  # That the prompt can come to.
    prices: Prices = UNPRICED


@dataclass(frozen=True, eq=False)
class Reservation:
    day: str
    soul: str
    need: Need
    reply: int  # The longest that the budgets allow.
    held: Amount
    shares: tuple[Share, ...]


@dataclass(frozen=True)
class _Budget:
    soul: str | None  # None for the fleet's.
    in_dollars: bool
    limit: float
    left: float
    held: float  # By calls under way, which will give most of it back.

    def prompt(self, need: Need) -> float:
        rate = need.prices.input / 1e6 if self.in_dollars else 1
        if self.limit < SMALL_BUDGET * rate:
            return need.prompt * rate
        return max(need.most, need.prompt) * max(1, need.prices.written_weight) * rate

    def reply(self, tokens: int, need: Need) -> float:
        return tokens * (need.prices.output / 1e6 if self.in_dollars else 1)

    def longest_reply(self, need: Need, left: float) -> float:
        rest, rate = left - self.prompt(need), self.reply(1, need)
        return rest // rate if rate else math.inf if rest >= 0 or not self.prompt(need) else 0


class Spending:
    """Keeps each day's spending, and reserves and settles calls against the budgets.

    What is charged is never implausibly low, and never takes more from the fleet than the soul had left.
    """

    def __init__(
        self,
        db: Database,
        today: Callable[[], str],
        limits: Callable[[str], Limits],
        on_refusal: Callable[[str | None, str], None],
    ) -> None:
        """Open the tables. `on_refusal` is told whose budget refused a call (None for the fleet's), and why."""
        self._db, self._today, self._limits, self._on_refusal = db, today, limits, on_refusal
        self._open: dict[Reservation, asyncio.Event] = {}
        db.migrate(SCHEMA)

    def day(self) -> str:
        """Return the day that is charged. It only moves forward, so a clock that steps back reopens no budget."""
        day, calendar = self._db.run("SELECT day, calendar FROM spending_day").fetchone()
        return today if (today := self._today()) > calendar else str(day)

    def by_soul(self) -> dict[str, Spent]:
        """Return today's spending of each soul that has any."""
        rows = cast(list[Spent], self._db.rows("SELECT * FROM spending WHERE day = ?", self.day()))
        return {row["soul"]: row for row in rows}

    def room(self, soul: str, needed: int = SMALLEST_REPLY) -> int:
        """Return the tokens that this soul may still spend today. Raises `Denied` if they are under `needed`."""
        budgets = (budget for budget in self._budgets(soul) if not budget.in_dollars)
        tightest = min(budgets, key=lambda budget: budget.left + budget.held)
        if tightest.left + tightest.held < needed:
            self._refuse(tightest, needed)
        return int(tightest.left + tightest.held)

    async def reserve(self, soul: str, need: Need, shares: tuple[Share, ...] = ()) -> Reservation:
        """Hold the most that the prompt can cost, and as much for the reply as the budgets allow."""
        least = min(need.reply, SMALLEST_REPLY)
        while True:
            budgets = self._budgets(soul)
            best, tightest = min(((b.longest_reply(need, b.left + b.held), b) for b in budgets), key=lambda p: p[0])
            if best < least:
                self._refuse(tightest, tightest.prompt(need) + tightest.reply(least, need))
            reply = int(min(need.reply, *(budget.longest_reply(need, budget.left) for budget in budgets)))
            if reply >= min(need.reply, best, AMPLE_REPLY) or not self._open:
                break
            await next(iter(self._open.values())).wait()
        if (left := min((share.left for share in shares), default=math.inf)) < need.prompt + least:
            needed = need.prompt + least
            raise Denied(f"its share of the budget has {max(left, 0):,} tokens left, and this call needs {needed:,}")
        reply = int(min(reply, left - need.prompt))
        tokens, cost = (
            min(b.prompt(need) + b.reply(reply, need) for b in budgets if b.in_dollars is unit)
            for unit in (False, True)
        )
        reservation = Reservation(self.day(), soul, need, reply, Amount(math.ceil(tokens), cost), shares)
        self._add(reservation, Amount(), reservation.held, need.prompt + reply)
        self._open[reservation] = asyncio.Event()
        return reservation

    def settle(self, reservation: Reservation, reported: Amount, charged: Amount) -> None:
        self._open.pop(reservation).set()
        held, limit = reservation.held, self._limits(reservation.soul).soul
        sql = "SELECT charged, charged_cost FROM spending WHERE day = ? AND soul = ?"
        tokens, cost = self._db.run(sql, reservation.day, reservation.soul).fetchone()
        more = Amount(
            min(charged.tokens - held.tokens, max(0, limit.tokens - tokens)),
            min(charged.cost - held.cost, max(0, limit.cost - cost)),
        )
        self._add(reservation, reported, more, charged.tokens - reservation.need.prompt - reservation.reply)

    def prune(self) -> None:
        self._note_calendar()
        self._db.run("DELETE FROM spending WHERE day < date(?, '-400 days')", self.day())

    def _budgets(self, soul: str) -> list[_Budget]:
        self._note_calendar()
        limits, rows, day, budgets = self._limits(soul), self.by_soul(), self.day(), []
        for whose, limit in ((soul, limits.soul), (None, limits.fleet)):
            spent = [row for name, row in rows.items() if whose in (name, None)]
            held = [each.held for each in self._open if whose in (each.soul, None) and each.day == day]
            tokens, cost = sum(row["charged"] for row in spent), sum(row["charged_cost"] for row in spent)
            budgets.append(_Budget(whose, False, limit.tokens, limit.tokens - tokens, sum(h.tokens for h in held)))
            budgets.append(_Budget(whose, True, limit.cost, limit.cost - cost, sum(h.cost for h in held)))
        return budgets

    def _refuse(self, budget: _Budget, needed: float) -> NoReturn:
        shown = dollars if budget.in_dollars else lambda tokens: f"{math.ceil(tokens):,}"
        table = f"souls.{budget.soul}" if budget.soul else "budget"
        unit, key = ("", "daily_cost") if budget.in_dollars else (" tokens", "daily_tokens")
        why = (
            f"{OVER_BUDGET}: {budget.soul or 'the fleet'}'s daily budget of {shown(budget.limit)}{unit} has "
            f"{shown(max(budget.left + budget.held, 0))} left, and this call needs {shown(needed)}. "
            f"Wait until tomorrow, or raise {table}.{key}."
        )
        self._on_refusal(budget.soul, why)
        raise Denied(why)

    def _note_calendar(self) -> None:
        """Record today's date.

        After a step back the next midnight then ends the day, however far ahead the clock had been.
        """
        self._db.run("UPDATE spending_day SET day = ?1, calendar = ?2 WHERE calendar != ?2", self.day(), self._today())

    def _add(self, reservation: Reservation, reported: Amount, charged: Amount, from_shares: int) -> None:
        """Add to the day's spending, and take `from_shares` from each share.

        A share lies within a budget, and so holds only the estimate of a prompt.
        """
        for share in reservation.shares:
            share.left -= from_shares
        self._db.run(
            """INSERT INTO spending VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
            tokens = tokens + excluded.tokens, charged = charged + excluded.charged, cost = cost + excluded.cost,
            charged_cost = charged_cost + excluded.charged_cost""",
            *(reservation.day, reservation.soul, reported.tokens, charged.tokens, reported.cost, charged.cost),
        )
