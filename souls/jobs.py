"""Words a job's request for the model, runs its script, and says when a job runs late."""

from contextlib import suppress
from typing import TYPE_CHECKING

from bridges.host.messages import GivenSignal
from bridges.inbox.markers import JOB_GUIDANCE, is_silent
from bus.signal import PRIME
from souls.untrusted import quote
from zoolib.errors import ZooError
from zoolib.text import parse_json

if TYPE_CHECKING:
    from souls.work import Work

LATE_SECONDS = 120
_OWN = "A job that you set for yourself is due. Carry it out, and if it is a reminder, give it now."


def is_job(signal: GivenSignal) -> bool:
    return (signal["signal"], signal["from"], signal["verified"]) == ("request", PRIME, True)


def job_prompt(signal: GivenSignal) -> str:
    data = signal["data"]
    text = str(data.get("text", ""))
    parts = [text if signal["by_operator"] else f"{_OWN}\n{quote('your job', text)}"]
    if "workdir" in data:
        parts.append(f"(Work in the folder {data['workdir']}.)")
    if "due" in data:
        parts.append(f"(This was set for {data['due']}.)")
    if data.get("delivered") is True:
        parts.append(JOB_GUIDANCE)
    return "\n\n".join(parts)


def has_means(signal: GivenSignal) -> bool:
    """Whether it is a job that brings a script or skills."""
    return is_job(signal) and bool({"script", "skills"} & signal["data"].keys())


def run_with_means(work: "Work", signal: GivenSignal) -> str:
    """Run a job's script, and give the model its output with the job's skills. With no output there is no turn."""
    data, parts = signal["data"], []
    if "script" in data:
        output = _script_output(work, data["script"])
        if not output or data.get("script_only"):
            return output
        parts.append(f"The job's script has run, and printed this:\n{quote(data['script'], output)}")
    for name in data.get("skills", []):
        parts.append(f"Follow the skill {name} for this job:\n\n{work.call('skill_view', name=name)}")
    return work.converse(signal, "\n\n".join(parts))


def _script_output(work: "Work", script: str) -> str:
    """Give what the script printed, or nothing if its last line is Hermes' `{"wakeAgent": false}`."""
    result = work.call("shell_script")
    output: str = result["output"].strip()
    if result["status"] != 0:
        ending = "ran out of time" if result["status"] is None else f"exited with status {result['status']}"
        raise ZooError("\n".join(filter(None, [f"The script {script} {ending}.", output[-2000:], result.get("note")])))
    with suppress(ZooError):
        if isinstance(gate := parse_json(output.rpartition("\n")[2]), dict) and gate.get("wakeAgent") is False:
            return ""
    return output


def lateness(signal: GivenSignal, now: float, reply: str) -> list[str]:
    """Give the note that the reply to a late one-off job gets, unless it has nothing to report."""
    data = signal["data"]
    is_late = is_job(signal) and "due" in data and now > data["slot"] + LATE_SECONDS
    return [f"(This comes late: it was due on {data['due']}.)"] if is_late and not is_silent(reply) else []
