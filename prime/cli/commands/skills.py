"""The commands that install, list and remove the fleet's skills."""

import shlex
from typing import TYPE_CHECKING

import click

from bridges.host.paths import Home
from prime.cli.commands.config import change_settings
from prime.cli.decorators import command, group, json_option
from prime.cli.home import present_root, roots_of, settings_of
from prime.cli.output import say, show, show_json, show_list

if TYPE_CHECKING:
    from bridges.skills.directory import SkillInfo

    class _Listed(SkillInfo):
        path: str


skills = group("skills", "Skills that every soul can read.", "zoo skills list", "zoo skills add ./release-notes")


@command("zoo skills list", name="list", under=skills)
@json_option
def list_skills(home: Home, as_json: bool) -> None:
    """List the skills, and what each needs."""
    from bridges.skills.directory import SkillDirectory

    roots = roots_of(home)
    directories = [SkillDirectory(root).refresh() for root in (roots.skills / "souls/_shared", roots.fleet_skills)]
    found: dict[str, _Listed] = {
        name: {**s.as_json(), "path": str(s.folder.root / s.path)}
        for at in directories
        for name, s in at.skills.items()
    }
    show_list(list(found.values()), as_json, ["NAME", "NEEDS", "ABOUT"], _cells, "No skills yet. Try `zoo skills add`.")
    for path, fault in (fault for directory in directories for fault in directory.faults.items()):
        say(f"Passed over {path}: {fault}")


@command("zoo skills add ./release-notes", "zoo skills add https://example.org/skills.git", under=skills)
@click.argument("source")
@click.option("--replace", is_flag=True, help="Take the place of a skill of the same name.")
@json_option
def add(home: Home, source: str, replace: bool, as_json: bool) -> None:
    """Install a skill from a folder or a git URL. It shows what the skill needs, and grants nothing."""
    from bridges.skills.install import install

    for skill in install(source, present_root(home, "fleet_skills"), replace=replace):
        if as_json:
            show_json(skill.as_json())
            continue
        show(f"Added {skill.name}. " + (f"It needs {', '.join(skill.needs)}." if skill.needs else "It needs nothing."))
        if skill.needs:
            show("Nothing was granted. To let a soul use it:")
        for cap, scope in skill.needs.items():
            show(f"  zoo grant SOUL {cap} {_as_argument(cap, scope)}")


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
    from bridges.skills.directory import SkillDirectory, named

    settings, roots = settings_of(home), roots_of(home)
    souls = [settings.soul_named(given)] if given else list(settings.souls)
    own = [roots.hermes_home(soul) / "skills" for soul in souls]
    directories = [
        SkillDirectory(root).refresh() for root in (roots.skills / "souls/_shared", roots.fleet_skills, *own)
    ]
    skill = named(name, {name: skill for each in directories for name, skill in each.skills.items()})
    changes: dict[tuple[str, ...], object] = {}
    for soul, directory in zip(souls, directories[2:], strict=True):
        before = settings.souls[soul].skills_off
        has_it = any(skill.name in each.skills for each in (*directories[:2], directory))
        if is_on and skill.is_among(before):
            changes["souls", soul, "skills_off"] = [each for each in before if not skill.is_among([each])]
        elif not is_on and has_it and not skill.is_among(before):
            changes["souls", soul, "skills_off"] = [*before, skill.name]
    change_settings(home, changes)
    show(f"{skill.name} is {'on' if is_on else 'off'} for {souls[0] if given else 'every soul'}.")


def _as_argument(cap: str, scope: object) -> str:
    import tomlkit

    from bridges.declare import capabilities

    if scope is True and not isinstance(capabilities()[cap].default, bool):
        return "VALUE"  # The skill does not say which folders or hosts.
    holder = tomlkit.array()
    try:
        holder.append(scope)
    except ValueError:
        return "VALUE"
    return shlex.quote(holder.as_string()[1:-1])


def _cells(skill: "SkillInfo") -> list[object]:
    return [skill["name"], ", ".join(skill["needs"]) or None, skill["description"]]
