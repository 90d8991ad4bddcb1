"""Forecasts a day."""

import time
from typing import TYPE_CHECKING

from bridges.host.paths import Home
from prime.cli.decorators import command, json_option
from prime.cli.home import database_if_any, settings_of
from prime.cli.output import show, show_json, show_list
from zoolib.text import counted, dollars

if TYPE_CHECKING:
    from prime.oversight.forecast import Work

HEADINGS = ["SOUL", "SCHEDULE", ">RUNS", ">TOKENS", ">COST", ">PAST RUNS", "WORK"]


@command("zoo plan", "zoo plan --json")
@json_option
def plan(home: Home, as_json: bool) -> None:
    """Forecast the runs of the next 24 hours, and their cost.

    It reads zoo.toml as it is saved, so it can price an edit before `zoo reload`, and works while the Zoo is down.
    Each schedule's tokens are the mean of its latest runs. A ~ marks a guess, and a ? a missing price.
    """
    from prime.oversight.forecast import forecast
    from prime.runs.readiness import jobs_in_files

    settings = settings_of(home)
    found = forecast(settings, database_if_any(home), time.time(), jobs_in_files(home, settings))
    if as_json:
        show_json(found)
        return
    show_list(found["work"], False, HEADINGS, _cells, "Nothing is scheduled.")
    spent = f"about {found['tokens']:,} tokens and {dollars(found['cost'])}"
    if any(each["cost"] is None for each in found["work"]):
        spent += ", plus what is marked ?"
    show(f"\nIn the next 24 hours: {counted(found['runs'], 'run')}, for {spent}.")
    show(f"The fleet stops spending at {dollars(found['daily_cost'])} or {found['daily_tokens']:,} tokens a day.")
    for note in found["notes"]:
        show(note)


def _cells(work: "Work") -> list[object]:
    from prime.oversight.forecast import is_assumed

    about = "~" if is_assumed(work) else ""
    tokens, cost = f"{about}{work['tokens']:,}", "?" if work["cost"] is None else about + dollars(work["cost"])
    return [work["soul"], work["schedule"], work["runs"], tokens, cost, work["past_runs"], work["work"]]
