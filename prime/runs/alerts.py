"""Raises and clears the alerts that follow from how a run ended. Only the work that raised one can clear it."""

import hashlib
import json

from bridges.host.alerts import Alerts
from bridges.host.messages import Outcome
from bridges.host.result import Result
from bridges.model.spending import OVER_BUDGET
from bridges.run import Run
from bus.delivery import Delivery
from bus.signal import PRIME
from prime.settings.schema import Settings

DUTY = "duty"
ONE_OFF_SECONDS = 7 * 86400  # Work that no schedule repeats may never run again, so its alert lapses.
_NO_ARGUMENTS = {"duty", "first", "slot", "missed"}  # What Prime itself puts in the request for a duty.
_OWN_ALERTS = {"dead-letter": "dead letter", "hops": "has reached max_"}  # And the word in such a run's error.


def work_of(delivery: Delivery) -> str:
    """Names a piece of work alike each time that it is done: the duty with its arguments, a prompt, or a notice."""
    cause = delivery.cause
    if delivery.kind == "duty":
        arguments = {key: value for key, value in cause.data.items() if key not in _NO_ARGUMENTS}
        return f"{DUTY}:{_digest(arguments)}" if arguments else DUTY
    if delivery.kind == "question":
        return _job(cause.data.get("text"))
    return f"notice:{cause.type}" if delivery.kind == "notice" else f"answer:{cause.thread[:12]}"


def record(alerts: Alerts, delivery: Delivery, run: Run, outcome: Outcome, result: Result, asker: str | None) -> None:
    """Bring the alerts up to date with a run whose signal will not be tried again. `asker` awaits its result."""
    soul, work = delivery.soul, work_of(delivery)
    if delivery.kind == "duty" and outcome in ("ok", "partial"):
        _replace_duty_alerts(alerts, run, work, result.alerts or {}, delivery.cause.private)
    cause, error = f"failing:{soul}:{work}", result.error or ""
    is_scheduled = delivery.cause.principal == PRIME and delivery.cause.type == "request"
    is_awaited = asker not in (None, PRIME)  # Then the response names the failure.
    is_due = outcome != "cancelled" and (not is_awaited or (delivery.kind, outcome) == ("duty", "partial"))
    if outcome == "ok":
        alerts.clear(cause)
    elif is_due and not _is_reported(alerts, soul, error):
        text = f"Run {run.id} of {soul} {'partly failed' if outcome == 'partial' else 'failed'}: {error}"
        will_recur = is_scheduled and not {"due", "job"} & delivery.cause.data.keys()  # A soul may drop its own job.
        seconds = None if will_recur or work == DUTY else ONE_OFF_SECONDS
        private = delivery.cause.private
        alerts.hold(cause, text, soul=soul, seconds=seconds, run=run.id, private=private, labels=run.seen.labels)
        if delivery.kind == "notice":
            alerts.keep_notices(cause, [signal.id for signal in delivery.signals.values()])


def clear_moot(alerts: Alerts, settings: Settings) -> None:
    """Clears each alert whose soul or job is gone, since nothing else could."""
    for alert in alerts.open():
        cause, name = alert["cause"], alert["soul"] or ""
        if soul := settings.fleet.get(name):
            jobs = {f"failing:{name}:{_job(job.text)}" for job in soul.jobs}
            is_moot = cause.startswith(f"failing:{name}:question") and cause not in jobs
        else:
            is_moot = cause.startswith(("failed:", "failing:", "duty:"))
        if is_moot:
            alerts.clear(cause)


def _replace_duty_alerts(alerts: Alerts, run: Run, work: str, texts: dict[str, str], private: bool) -> None:
    """Replace the alerts that this work raised before. The plain duty replaces all of the soul's."""
    prefix = f"duty:{run.soul}:"
    raised_by = {cause.removeprefix(prefix): by or DUTY for cause, by in alerts.raised_by(prefix).items()}
    for cause, by in raised_by.items():
        if cause not in texts and work in (by, DUTY):
            alerts.clear(prefix + cause)
    for cause, text in texts.items():
        by = DUTY if raised_by.get(cause) == DUTY else work
        alerts.hold(prefix + cause, text, soul=run.soul, work=by, run=run.id, private=private, labels=run.seen.labels)


def _is_reported(alerts: Alerts, soul: str, error: str) -> bool:
    """Whether what failed this run has an alert of its own, raised by Prime or by the duty."""
    texts = {alert["cause"]: alert["text"] for alert in alerts.open()}
    words = [word for kind, word in _OWN_ALERTS.items() if f"{kind}:{soul}" in texts]
    duty_alerts = [text for cause, text in texts.items() if cause.startswith(f"duty:{soul}:")]
    return any(word in error for word in (OVER_BUDGET, *words)) or any(error in text for text in duty_alerts)


def _job(prompt: object) -> str:
    return f"question:{_digest(prompt)}"


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]
