"""The jobs of zoo.toml, and those that souls have set."""

import click

from bridges.host.paths import Home
from bridges.schedule.api import JobApi, ShownJob
from prime.cli.decorators import command, group, json_option
from prime.cli.home import settings_of
from prime.cli.output import Word, relative, show, show_json, show_list
from prime.control.client import apply_live, call
from zoolib.errors import NotRunning, UsageError

HEADINGS = ["JOB", "SOUL", "SET BY", "SCHEDULE", "STATE", "NEXT", "DELIVER", "PROMPT"]

jobs = group("jobs", "List, run and remove jobs and reminders.", "zoo jobs", "zoo jobs run 3f2a")


@command("zoo jobs", "zoo jobs list --json", name="list", under=jobs)
@json_option
def list_jobs(home: Home, as_json: bool) -> None:
    """List your jobs, and those that souls have set for themselves."""
    found = _all(home)
    show_list(found, as_json, HEADINGS, _cells, 'No jobs. Try `zoo ask courier "Remind me at nine to call home"`.')
    for job in found:
        if job["lacks"] and not as_json:
            show(f"{job['id']} waits for {', '.join(job['lacks'])}.")


@click.pass_context
def _list_by_default(context: click.Context, as_json: bool) -> None:
    if context.invoked_subcommand is None:
        context.invoke(list_jobs, as_json=as_json)


jobs.callback, jobs.invoke_without_command, jobs.no_args_is_help = _list_by_default, True, False
json_option(jobs)


@command("zoo jobs run 3f2a", under=jobs)
@click.argument("id")
@json_option
def run(home: Home, id: str, as_json: bool) -> None:
    """Run a job now, and deliver its result as usual. It also still runs at its own time."""
    task = call(home, JobApi.run_job, id=id)
    if as_json:
        show_json({"task": task})
    else:
        show(f"It is queued. See `zoo task {task[:8]}`.")


@command("zoo jobs remove 3f2a", under=jobs)
@click.argument("id")
def remove(home: Home, id: str) -> None:
    """Remove a job. One of your own is taken out of zoo.toml."""
    from bridges.schedule.job import job_named
    from prime.settings import edit

    job = job_named(_all(home), id)
    if job["by"] == "soul":
        call(home, JobApi.remove_job, id=job["id"])
    else:
        if places := _places(home, job):
            edit.change(home, {("souls", job["soul"], "jobs"): edit.Without(places)})
        apply_live(home)
    show(f"Job {job['id']} of {job['soul']} is removed.")


@command('zoo jobs reschedule 3f2a "every 6h"', "zoo jobs reschedule 3f2a never", under=jobs)
@click.argument("id")
@click.argument("schedule")
def reschedule(home: Home, id: str, schedule: str) -> None:
    """Change when a job of yours repeats. With `never` it stays in zoo.toml, and does not run."""
    from bridges.schedule.job import job_named
    from prime.settings import edit

    job = job_named(_all(home), id)
    if job["by"] == "soul":
        raise UsageError(f"{job['soul']} has set this job; ask it for the change, or run `zoo jobs remove {job['id']}`")
    edit.change(home, {("souls", job["soul"], "jobs"): edit.Within(_places(home, job), "schedule", schedule)})
    apply_live(home)
    show(f"The job of {job['soul']} now has the schedule {schedule!r}, and a new id.")


def _places(home: Home, job: ShownJob) -> frozenset[int]:
    """Find a job among its soul's in zoo.toml. Twins share an id, so the name must fit too."""
    from bridges.schedule.job import Job

    written = enumerate(settings_of(home).souls[job["soul"]].jobs)
    found = ((place, Job.written(job["soul"], each)) for place, each in written)
    return frozenset(place for place, each in found if (each.id, each.name) == (job["id"], job["name"]))


def _all(home: Home) -> list[ShownJob]:
    """Ask Prime, or read the jobs if it is down. Then none has a next time."""
    try:
        return call(home, JobApi.jobs)
    except NotRunning:
        from prime.runs.readiness import jobs_in_files

        return jobs_in_files(home, settings_of(home))


def _cells(job: ShownJob) -> list[object]:
    schedule = job["schedule"] + (f" ({job['runs_left']} left)" if job["runs_left"] else "")
    by, what = "you" if job["by"] == "operator" else "itself", ": ".join(filter(None, [job["name"], job["prompt"]]))
    return [job["id"], job["soul"], by, schedule, Word(job["state"]), relative(job["next"]), job["deliver"], what]
