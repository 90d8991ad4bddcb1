"""Hermes' `skills_list` and `skill_manage`. A soul that only reads skills finds them listed in its prompt."""

from bridges.skills.capability import Category, OwnSkills
from bridges.skills.own import Manage
from souls.toolbox import Toolbox, tool


@tool(needs=[OwnSkills.skill_index])
def skills_list(box: Toolbox, args: Category) -> object:
    """List the skills that you can read, and which of them are your own."""
    return {"skills": box.use(OwnSkills.skill_index, category=args.category)}


@tool(needs=[OwnSkills.skill_change], ignores=["absorbed_into"])
def skill_manage(box: Toolbox, args: Manage) -> str:
    """Write down a way of working that you will need again, as a skill of your own, or mend one. Each change waits for
    the operator, so create a skill before you add files to it."""
    return box.use(OwnSkills.skill_change, **args.model_dump(exclude_defaults=True))
