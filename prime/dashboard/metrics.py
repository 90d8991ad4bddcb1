"""The Zoo's state in Prometheus' text format, made afresh for each scrape."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, get_args

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from bridges.host.messages import Outcome
from bridges.host.status import Status
from prime.dashboard.views import MeasuredSoul, Totals

CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4
STATES = "asleep starting idle busy paused stopped backoff failed hung".split()
OUTCOMES = get_args(Outcome)

# A metric's name: how to read its value, and its help.
_OF_THE_ZOO: dict[str, tuple[Callable[[Status], float | None], str]] = {
    "running": (lambda zoo: zoo["running"], "Whether Prime runs."),
    "healthy": (lambda zoo: zoo["healthy"], "Whether Prime runs with no fault and no hung soul."),
    "paused": (lambda zoo: zoo["paused"], "Whether the whole Zoo is paused."),
    "approvals_pending": (lambda zoo: zoo.get("approvals"), "Calls that wait for the operator."),
    "tokens_today": (lambda zoo: zoo.get("tokens_today"), "Tokens that the fleet has spent today."),
    "daily_tokens": (lambda zoo: zoo.get("daily_tokens"), "The fleet's daily budget."),
    "cost_today": (lambda zoo: zoo.get("cost_today"), "What today's tokens cost, at the model's prices."),
}
_OF_A_SOUL: dict[str, tuple[Callable[[MeasuredSoul], float | None], str]] = {
    "queued": (lambda soul: soul.get("queued"), "Signals that wait for the soul."),
    "tokens_today": (lambda soul: soul.get("tokens_today"), "Tokens that the soul has spent today."),
    "daily_tokens": (lambda soul: soul.get("daily_tokens"), "The soul's daily budget."),
    "memory_bytes": (lambda soul: soul["memory_bytes"], "The proportional set size of the soul's process."),
    "last_run_timestamp_seconds": (lambda soul: soul.get("last_run"), "When the soul's latest run began."),
    "next_run_timestamp_seconds": (lambda soul: soul.get("next_run"), "When the soul's next run is due."),
}
_COUNTED = {"signals": "Signals accepted.", "runs": "Runs begun.", "dead_letters": "Signals given up on."}


def render(status: Status, souls: list[MeasuredSoul], totals: Totals) -> bytes:
    return generate_latest(_Scrape(status, souls, totals))


@dataclass(frozen=True)
class _Scrape:
    status: Status
    souls: list[MeasuredSoul]
    totals: Totals

    def collect(self) -> Iterator[Metric]:
        for name, (read, about) in _OF_THE_ZOO.items():
            yield GaugeMetricFamily(f"zoo_{name}", about, read(self.status) or 0)
        for table, about in _COUNTED.items():
            yield CounterMetricFamily(f"zoo_{table}", about, self.totals["counted"].get(table, 0))
        faults = [alert["fault"] for alert in self.status["alerts"]]
        by_severity = {("fault",): faults.count(True), ("warning",): faults.count(False)}
        yield _filled(GaugeMetricFamily("zoo_alerts", "Open alerts.", labels=["severity"]), by_severity)
        yield from self._souls({soul["name"]: soul for soul in self.souls})
        fates = {(h["hook"], fate): h[fate] for h in self.status.get("hooks", ()) for fate in ("sent", "dropped")}
        yield _filled(CounterMetricFamily("zoo_hook_events", "Events, by hook.", labels=["hook", "fate"]), fates)
        if self.status["running"]:
            yield from ProcessCollector(registry=None).collect()

    def _souls(self, souls: dict[str, MeasuredSoul]) -> Iterator[Metric]:
        for metric, (read, about) in _OF_A_SOUL.items():
            values = {(name,): value for name, soul in souls.items() if (value := read(soul)) is not None}
            yield _filled(GaugeMetricFamily(f"zoo_soul_{metric}", about, labels=["soul"]), values)
        yield _filled(
            CounterMetricFamily("zoo_soul_restarts", "Restarts since Prime started.", labels=["soul"]),
            {(name,): soul["restarts"] for name, soul in souls.items()},
        )
        yield _filled(
            GaugeMetricFamily("zoo_soul_state", "1 for the state that the soul is in.", labels=["soul", "state"]),
            {(name, state): soul["state"] == state for name, soul in souls.items() for state in STATES},
        )
        runs = {(row["soul"], row["outcome"]): row["runs"] for row in self.totals["runs_24h"]}
        yield _filled(
            GaugeMetricFamily("zoo_soul_runs_24h", "Runs of the last 24 hours.", labels=["soul", "outcome"]),
            {(name, outcome): runs.get((name, outcome), 0) for name in souls for outcome in OUTCOMES},
        )


def _filled(family: GaugeMetricFamily | CounterMetricFamily, values: dict[Any, Any]) -> Metric:
    for labels, value in values.items():
        family.add_metric(labels, value)
    return family
