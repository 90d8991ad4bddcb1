"""The commands that play rollouts and export trajectories, for reinforcement learning."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

import click

from bridges.host.paths import Home
from bridges.rl.api import RlApi, Rollout
from prime.cli.decorators import command, group, json_option
from prime.cli.home import database, settings_of, soul_named
from prime.cli.output import say, show, show_json, show_list
from prime.control.client import Client
from zoolib.errors import UsageError, ZooError

MOST_DROPPED = 20  # Groups in a row. Each costs tokens.

rl = group(
    "rl", "Play tasks on throwaway copies of a soul, and export trajectories.", "zoo rl rollout scribe mend-links"
)
parallel_option = click.option(
    "--parallel", type=click.IntRange(1, 64), default=4, help="Rollouts at once.  [default: 4]"
)


@command("zoo rl tasks", under=rl)
@json_option
def tasks(home: Home, as_json: bool) -> None:
    """List the tasks, and check the file of each."""
    from bridges.rl.task import load_task, misnamed_tasks, task_files

    loaded = {name: load_task(home.root / "tasks", name) for name in task_files(home.root / "tasks")}
    rows = [{"name": name, "cases": len(task.cases), "about": task.about} for name, task in loaded.items()]
    show_list(rows, as_json, ["TASK", ">CASES", "ABOUT"], lambda row: list(row.values()), "There are no tasks.")
    for file in misnamed_tasks(home.root / "tasks"):
        say(f"Passed over {file}: name it in small letters, digits, - and _, like mend-links.toml")


@command("zoo rl rollout scribe mend-links", "zoo rl rollout scribe mend-links -n 30 --json > rollouts.jsonl", under=rl)
@click.argument("soul")
@click.argument("task")
@click.option("-n", "count", type=click.IntRange(1, 100_000), default=1, help="How many.  [default: 1]")
@click.option("--case", type=click.IntRange(0), help="Play this case alone, and not each in turn.")
@parallel_option
@json_option
def rollout(home: Home, soul: str, task: str, count: int, case: int | None, parallel: int, as_json: bool) -> int:
    """Play a task on copies of a soul, and score each. With --json each line is a Hermes trajectory."""
    failed = False
    for each in _rollouts(home, soul, task, range(count) if case is None else [case] * count, parallel):
        if as_json:
            show_json(each)
        else:
            line = f"case {each['case']}  score {each['score']:.2f}  {each['tokens']} tokens  {each['error'] or ''}"
            show(line.rstrip())
        failed |= not each["completed"]
    return int(failed)


@command("zoo rl export > trajectories.jsonl", "zoo rl export scribe --failed", under=rl)
@click.argument("soul", required=False)
@click.option("--failed", is_flag=True, help="Include the runs that did not end well.")
@click.option("--json", is_flag=True, expose_value=False, hidden=True)
def export(home: Home, soul: str | None, failed: bool) -> None:
    """Print the recorded runs in which a model spoke, as Hermes trajectories. One is on each line."""
    from bridges.host.trajectory import conversations, trajectory
    from prime.history.runs import MOST_KEPT, Runs

    settings, count = settings_of(home), 0
    with closing(database(home)) as db:
        runs = Runs(db)
        for run in runs.recent(soul and soul_named(home, soul), MOST_KEPT):
            if (failed or run["outcome"] == "ok") and (turns := conversations(runs.transcript(run["id"]))):
                model = settings.model_for(run["soul"]).name if run["soul"] in settings.souls else None
                about = {"soul": run["soul"], "run": run["id"]}
                show_json({**trajectory(turns, run["started"], model, run["outcome"] == "ok"), **about})
                count += 1
    say(f"Trajectories: {count}.")


@command("zoo rl atropos scribe mend-links --tokenizer model/tokenizer.json", under=rl)
@click.argument("soul")
@click.argument("task")
@click.option("--tokenizer", type=click.Path(exists=True, dir_okay=False), required=True, help="The trained model's.")
@click.option("--server", default="http://127.0.0.1:8000", show_default=True, help="Atropos' API server.")
@click.option("--group-size", type=click.IntRange(2, 1024), default=4, help="Rollouts of one case.  [default: 4]")
@click.option("--groups", type=click.IntRange(1), help="Stop once so many are handed over.")
@parallel_option
def atropos(
    home: Home, soul: str, task: str, tokenizer: str, server: str, group_size: int, groups: int | None, parallel: int
) -> None:
    """Serve a task to an Atropos trainer, until Ctrl-C or the end of the soul's budget."""
    import httpx

    from bridges.host.hosts import parse_url
    from bridges.rl.atropos import Atropos, ChatMl
    from bridges.rl.task import load_task

    soul, chat, sent, dropped = soul_named(home, soul), ChatMl(Path(tokenizer)), 0, 0
    load_task(home.root / "tasks", task)
    try:
        url = parse_url(server)
    except ZooError as error:
        raise UsageError(f"--server: {error}") from None
    client = httpx.Client(base_url=url, timeout=60, trust_env=False)
    with client, (trainer := Atropos(client, chat, say)).joined(f"zoo-{task}", group_size):
        for case in itertools.count():
            trainer.wait_for_room()
            rollouts = list(_rollouts(home, soul, task, [case] * group_size, parallel))
            why = trainer.offer(rollouts)
            sent, dropped = (sent, dropped + 1) if why else (sent + 1, 0)
            scores = " ".join(f"{each['score']:.2f}" for each in rollouts)
            show(f"case {rollouts[0]['case']}  scores {scores}  {f'dropped: {why}' if why else 'sent'}")
            if sent == groups:
                return
            if dropped == MOST_DROPPED:
                raise ZooError(f"{dropped} groups in a row were dropped; try the task with `zoo rl rollout`")


def _rollouts(home: Home, soul: str, task: str, cases: Iterable[int], parallel: int) -> Iterator[Rollout]:
    """Play the cases in parallel, and yield the rollouts in order.

    The pool's threads are daemons, so Ctrl-C hangs up at once, and Prime then ends the episodes.
    """
    from multiprocessing.pool import ThreadPool

    with ThreadPool(min(parallel, settings_of(home).rl.max_episodes)) as pool:
        yield from pool.imap(
            lambda case: Client(home, timeout=None).call(RlApi.rollout, soul=soul, task=task, case=case), cases
        )
