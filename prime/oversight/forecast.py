"""Forecasts the next day's runs and their cost, from the schedules, the prices and past runs. It needs no Prime."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TypedDict

from bridges.host.schedule import Schedule
from bridges.model.chain import Budget, endpoints_of
from bridges.model.endpoint import Endpoint
from bridges.model.prices import Prices, Usage
from bridges.schedule.api import ShownJob
from bridges.schedule.job import Job
from bridges.schedule.store import JobStore
from prime.history.figures import DAY
from prime.history.runs import Runs
from prime.history.tasks import stored_holds
from prime.runs.schedules import ScheduleStore, StoredEntry
from prime.settings.schema import Settings
from zoolib.database import Database
from zoolib.text import dollars

SAMPLES = 10  # So many of a schedule's latest runs give its mean.
DAYS_OF_OTHER_WORK = 7
OUTPUT_SHARE = 0.1  # Of the tokens, where past runs were at other prices. A run does not record it.
# Assumed until a past run tells: a few steps for each run of a job, and one short call a day for a duty.
JOB_TOKENS, DUTY_TOKENS = 40_000, 3000
OTHER_WORK = "asked or signalled"


class Work(TypedDict):
    """A day of one duty or job, or of all that a soul does unscheduled. A cost that is not known is None."""

    soul: str
    work: str
    job: str | None
    schedule: str | None
    runs: int
    tokens: int
    cost: float | None
    past_runs: int  # On which the figures rest. With none, any tokens are assumed.


class Forecast(TypedDict):
    since: float
    until: float
    runs: int
    tokens: int
    cost: float  # It leaves out what has no price.
    is_complete: bool  # Whether nothing is assumed or left out.
    daily_tokens: int
    daily_cost: float
    work: list[Work]
    notes: list[str]


def forecast(settings: Settings, db: Database | None, now: float, listed: Sequence[ShownJob] = ()) -> Forecast:
    """Forecast the 24 hours from `now`. There is no database before the first start. `listed` says which jobs wait."""
    return _Forecaster(settings, db, now, {job["id"]: job for job in listed if job["lacks"]}).forecast()


@dataclass
class _Forecaster:
    settings: Settings
    db: Database | None
    now: float
    waiting: dict[str, ShownJob]  # By id.

    def __post_init__(self) -> None:
        self._models = {
            soul: endpoints_of(self.settings, soul)[0]
            for soul in self.settings.fleet
            if self.settings.model_for(soul).is_set
        }
        self._jobs = [Job.written(name, job) for name, soul in self.settings.fleet.items() for job in soul.jobs]
        self._entries: dict[tuple[str, str], StoredEntry] = {}
        self._holds: dict[str, str] = {}
        self._past: dict[tuple[str, str | None], list[tuple[int, float]]] = {}  # By soul and prompt, the latest first.
        if self.db:
            self._read(self.db)

    def _read(self, db: Database) -> None:
        Runs(db)  # It brings older tables up to date, in a copy.
        store, hold_on = JobStore(db), stored_holds(db)
        self._jobs, self._entries = store.written(self.settings, self.now) + store.own(), ScheduleStore(db).entries()
        self._holds = {soul: hold for soul in self.settings.fleet if (hold := hold_on(soul))}
        # Until a model first answered, every run was free, which says nothing of those to come.
        first = db.value("SELECT id FROM runs WHERE tokens > 0 ORDER BY id LIMIT 1") if self._models else 0
        sql = """SELECT soul, json_extract(data, '$.text'), sum(tokens), sum(cost)
            FROM runs JOIN signals ON signals.id = runs.signal WHERE trigger = 'schedule' AND runs.id >= ?
            GROUP BY signal HAVING max(outcome = 'ok' OR tokens > 0) ORDER BY max(runs.id) DESC"""
        for soul, prompt, tokens, cost in db.run(sql, first):
            self._past.setdefault((soul, prompt), []).append((tokens, cost))

    def forecast(self) -> Forecast:
        work = [
            each
            for each in (*self._scheduled(), *self._other_work())
            if each["soul"] not in self._holds and each["job"] not in self.waiting
        ]
        return {
            "since": self.now,
            "until": self.now + DAY,
            "runs": sum(each["runs"] for each in work),
            "tokens": sum(each["tokens"] for each in work),
            "cost": round(sum(each["cost"] or 0 for each in work), 6),
            "is_complete": not any(is_assumed(each) or each["cost"] is None for each in work),
            "daily_tokens": self.settings.budget.daily_tokens,
            "daily_cost": self.settings.budget.daily_cost,
            "work": sorted(work, key=lambda each: each["soul"]),
            "notes": list(self._notes(work)),
        }

    def _scheduled(self) -> Iterator[Work]:
        for name, soul in self.settings.fleet.items():
            if Schedule.parse(soul.schedule) != Schedule():
                is_first = soul.first_run and (name, "duty") not in self._entries
                yield self._work(name, None, soul.schedule, self._slots(name, "duty", soul.schedule) + is_first)
        for job in self._jobs:
            if job.state == "active" and not job.is_off and job.soul in self.settings.fleet:
                slots = self._slots(job.soul, job.key, job.schedule)
                yield self._work(job.soul, job, job.schedule, min(slots, job.runs_left or slots))

    def _slots(self, soul: str, key: str, written: str) -> int:
        """Count a schedule's runs. All the slots that it has missed make one."""
        times, zone, until = Schedule.of_job(written), self.settings.zone, self.now + DAY
        if times.at:
            return int(times.moment(zone) <= until)
        entry = self._entries.get((soul, key))
        last = entry["last"] if entry and entry["schedule"] == written else int(self.now)
        last, missed = times.due(last, self.now, zone)
        return min(missed, 1) + times.due(last, until, zone)[1]

    def _work(self, soul: str, job: Job | None, schedule: str, runs: int) -> Work:
        past = self._past.get((soul, job.prompt if job else None), [])[:SAMPLES]
        cost: float | None
        if not runs or soul not in self._models or (job and job.is_script_only):
            tokens, cost = 0, 0.0
        elif past:
            tokens = round(runs * fmean(its for its, _ in past))
            cost = self._cost(soul, tokens, runs * fmean(its for _, its in past))
        else:
            tokens, prices = runs * JOB_TOKENS if job else DUTY_TOKENS, prices_of(self._models[soul])
            cost = None if prices is None else round(_typical_cost(prices, tokens), 6)
        return Work(
            soul=soul,
            work=job.title if job else "duty",
            job=job.id if job else None,
            schedule=schedule,
            runs=runs,
            tokens=tokens,
            cost=cost,
            past_runs=len(past),
        )

    def _other_work(self) -> Iterator[Work]:
        """Give each soul's daily mean of the unscheduled runs that used a model."""
        if not self.db:
            return
        oldest = self.db.value("SELECT min(started) FROM runs") or self.now
        days = min(max((self.now - oldest) / DAY, 1), DAYS_OF_OTHER_WORK)
        sql = """SELECT soul, count(*), sum(tokens), sum(cost) FROM runs
            WHERE trigger != 'schedule' AND tokens > 0 AND started >= ? GROUP BY soul"""
        for soul, count, spent, paid in self.db.run(sql, self.now - days * DAY):
            if soul in self._models:
                runs, tokens = round(count / days), round(spent / days)
                cost = self._cost(soul, tokens, paid / days)
                yield Work(
                    soul=soul,
                    work=OTHER_WORK,
                    job=None,
                    schedule=None,
                    runs=runs,
                    tokens=tokens,
                    cost=cost,
                    past_runs=count,
                )

    def _cost(self, soul: str, tokens: int, paid: float) -> float | None:
        """Give what was paid for so many tokens, unless the present model's prices could not come to that."""
        if (prices := prices_of(self._models[soul])) is None:
            return round(paid, 6) if paid or not tokens else None
        least, most = sorted([prices.cost(Usage(fresh=tokens)), prices.cost(Usage(output=tokens))])
        return round(paid if least <= paid <= most else _typical_cost(prices, tokens), 6)

    def _notes(self, work: list[Work]) -> Iterator[str]:
        if not self._models:
            yield "No model is set, so nothing is spent, and no job with a prompt can run. See `zoo model set`."
        elif lacking := sorted({each["soul"] for each in work if each["job"]} - self._models.keys()):
            yield f"Without a model, no job of {', '.join(lacking)} can run its prompt. See `zoo model set`."
        if any(map(is_assumed, work)):
            assumed = f"{JOB_TOKENS:,} tokens for a run of a job, and {DUTY_TOKENS:,} a day for a duty"
            yield f"With no past run to go by, ~ assumes {assumed}. Many duties use none, and a long job far more."
        models = {model.id: model for soul, model in self._models.items() if soul not in self._holds}
        for model in models.values():
            if prices_of(model) is None:
                fix = f"Set {model.setting}.input_price and output_price"
                yield f"{model.name} has no known price, so only a provider's bill counts against the cap. {fix}."
        if self._models and not any(each["work"] == OTHER_WORK for each in work):
            yield "What you ask of the souls comes on top."
        for job in self.waiting.values():
            yield f"Left out: job {job['id']} of {job['soul']}, which waits for {', '.join(job['lacks'])}."
        for hold in sorted(set(self._holds.values())):
            held = [soul for soul, its in self._holds.items() if its == hold]
            yield f"Left out, as {hold}: {', '.join(held)}."
        for name, soul in self.settings.fleet.items():
            yield from _over_budget(f"souls.{name}", soul, [each for each in work if each["soul"] == name])
        yield from _over_budget("budget", self.settings.budget, work)


def is_assumed(work: Work) -> bool:
    return bool(work["tokens"] and not work["past_runs"])


def prices_of(model: Endpoint) -> Prices | None:
    """Give a model's prices for a short prompt, at the dearest hour. None if they are not known."""
    listed = max((tiers[0] for tiers in model.listing.prices if tiers), key=lambda its: its.input, default=None)
    return model.prices or listed or (Prices() if model.is_free else None)


def _typical_cost(prices: Prices, tokens: int) -> float:
    output = round(tokens * OUTPUT_SHARE)
    return prices.cost(Usage(fresh=tokens - output, output=output))


def _over_budget(table: str, budget: Budget, work: list[Work]) -> Iterator[str]:
    if (tokens := sum(each["tokens"] for each in work)) > budget.daily_tokens:
        yield f"{tokens:,} tokens would pass {table}.daily_tokens ({budget.daily_tokens:,}), so some work would wait."
    if (cost := sum(each["cost"] or 0 for each in work)) > budget.daily_cost:
        yield f"{dollars(cost)} would pass {table}.daily_cost ({dollars(budget.daily_cost)}), so some work would wait."
