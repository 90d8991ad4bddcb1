"""The commands that install, list and remove the fleet's skills."""

from typing import TYPE_CHECKING

import click

from bridges.host.paths import Home
from prime.cli.commands.config import change_settings
from prime.cli.decorators import command, group, json_option
from prime.cli.home import present_root, roots_of, settings_of
from prime.cli.output import say, show, show_json, show_list

if TYPE_CHECKING:
    from bridges.skills.fit import Lack
    from prime.home.skills import Standing

skills = group("skills", "Skills that souls can read.", "zoo skills list", "zoo skills add ./release-notes")


@command("zoo skills list", "zoo skills list --soul sage", name="list", under=skills)
@click.option("--soul", metavar="SOUL", help="As this soul has them, not the soul that lacks least.")
@json_option
def list_skills(home: Home, soul: str | None, as_json: bool) -> None:
    """List the skills, who is offered each, what it still lacks, and the commands that supply that."""
    from prime.home.skills import Survey

    settings = settings_of(home)
    survey = Survey(home, settings, [settings.soul_named(soul)] if soul else list(settings.fleet))

    def cells(skill: "Standing") -> list[object]:
        is_for_all = len(skill["offered_to"]) == len(survey.souls) > 1
        return [skill["name"], "all" if is_for_all else ",".join(skill["offered_to"]) or None, skill["description"]]

    standings = survey.standings()
    show_list(standings, as_json, ["NAME", "OFFERED TO", "ABOUT"], cells, "No skills yet. Try `zoo skills add`.")
    for skill in [] if as_json else standings:
        if skill["barred"] or skill["lacks"]:
            show(f"\n{_state(skill)}")
    for path, fault in survey.faults().items():
        say(f"Passed over {path}: {fault}")


@command("zoo skills add ./release-notes", "zoo skills add https://example.org/skills.git", under=skills)
@click.argument("source")
@click.option("--replace", is_flag=True, help="Take the place of a skill of the same name.")
@json_option
def add(home: Home, source: str, replace: bool, as_json: bool) -> None:
    """Install a skill from a folder or a git URL. It shows what the skill lacks, and grants nothing."""
    from bridges.skills.install import install
    from prime.home.skills import Survey

    settings = settings_of(home)
    added = {skill.name for skill in install(source, present_root(home, "fleet_skills"), replace=replace)}
    for skill in Survey(home, settings, list(settings.fleet)).standings():
        if skill["name"] not in added or skill["own"]:
            continue
        if as_json:
            show_json(skill)
        else:
            show(f"Added {skill['name']}." + (f" {_state(skill)}" if skill["barred"] or skill["lacks"] else ""))


@command("zoo skills remove release-notes", under=skills)
@click.argument("name")
def remove(home: Home, name: str) -> None:
    """Delete a skill from fleet-skills/."""
    from bridges.skills.install import remove

    remove(name, roots_of(home).fleet_skills)
    say(f"Removed {name}.")


@command("zoo skills off release-notes --soul sage", "zoo skills off release-notes", under=skills)
@click.argument("name")
@click.option("--soul", metavar="SOUL", help="For this soul only, not for each that there is now.")
def off(home: Home, name: str, soul: str | None) -> None:
    """Stop offering a skill. Its files stay."""
    _switch(home, name, soul, is_on=False)


@command("zoo skills on release-notes --soul sage", under=skills)
@click.argument("name")
@click.option("--soul", metavar="SOUL", help="For this soul only.")
def on(home: Home, name: str, soul: str | None) -> None:
    """Offer a skill again."""
    _switch(home, name, soul, is_on=True)


def _switch(home: Home, name: str, given: str | None, *, is_on: bool) -> None:
    from bridges.skills.directory import named
    from bridges.skills.shelf import Shelves

    settings, shelves = settings_of(home), Shelves(roots_of(home))
    souls = {soul: shelves.of(soul) for soul in ([settings.soul_named(given)] if given else settings.souls)}
    skill = named(name, {name: each.skill for found in souls.values() for name, each in found.items()})
    changes: dict[tuple[str, ...], object] = {}
    for soul in (soul for soul, found in souls.items() if skill.name in found):
        before, own = settings.souls[soul].skills_off, souls[soul][skill.name].skill
        if is_on == own.is_among(before):
            after = [each for each in before if not own.is_among([each])] if is_on else [*before, own.name]
            changes["souls", soul, "skills_off"] = after
    change_settings(home, changes)
    show(f"{skill.name} is {'on' if is_on else 'off'} for {next(iter(souls)) if given else 'every soul'}.")


def _state(skill: "Standing") -> str:
    if skill["barred"]:
        return f"{skill['name']} is not offered: {skill['barred']}."
    whose = f"For {skill['soul']}, " if skill["soul"] else ""
    width = max(len(_lacked(lack)) for lack in skill["lacks"])
    lines = (
        f"  {_lacked(lack):{width}}  {lack['fix'] or 'No command is given a file of keys.'}" for lack in skill["lacks"]
    )
    return "\n".join([f"{whose}{skill['name']} lacks:", *lines])


def _lacked(lack: "Lack") -> str:
    return f"{lack['kind']} {lack['name']}"
