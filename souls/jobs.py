"""Words a job's request for the model, and says when a job runs late."""

from bridges.host.messages import GivenSignal
from bridges.inbox.markers import JOB_GUIDANCE, is_silent
from bus.signal import PRIME
from souls.untrusted import quote

LATE_SECONDS = 120
_OWN = "A job that you set for yourself is due. Carry it out, and if it is a reminder, give it now."


def is_job(signal: GivenSignal) -> bool:
    return (signal["signal"], signal["from"], signal["verified"]) == ("request", PRIME, True)


def job_prompt(signal: GivenSignal) -> str:
    data = signal["data"]
    text = str(data.get("text", ""))
    parts = [text if signal["by_operator"] else f"{_OWN}\n{quote('your job', text)}"]
    if "due" in data:
        parts.append(f"(This was set for {data['due']}.)")
    if data.get("delivered") is True:
        parts.append(JOB_GUIDANCE)
    return "\n\n".join(parts)


def lateness(signal: GivenSignal, now: float, reply: str) -> list[str]:
    """Give the note that the reply to a late one-off job gets, unless it has nothing to report."""
    data = signal["data"]
    is_late = is_job(signal) and "due" in data and now > data["slot"] + LATE_SECONDS
    return [f"(This comes late: it was due on {data['due']}.)"] if is_late and not is_silent(reply) else []
