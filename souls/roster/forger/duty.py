"""Builds the recipe that the request names, or else every recipe."""

import re

from souls.roster import markdown
from souls.roster.habits import PLAINLY, may_use, write
from souls.work import Work
from zoolib.errors import ZooError, suggestion

SHOWN_LINES = 8
DIAGNOSE = "This build failed. Say in a few sentences what the cause is and how to mend it. A build has no network."


def run(work: Work) -> str:
    recipes, key = work.options["recipes"], f"zoo config set souls.{work.name}"
    names = [str(work.request["recipe"])] if "recipe" in work.request else list(recipes)
    if not recipes:
        return f"No recipe to build yet. Add one:\n  {key}.options.recipes.hello 'echo hello > $OUT/hello.txt'"
    if names[0] not in recipes:
        raise ZooError(f"there is no recipe {names[0][:64]!r}. {suggestion(names[0][:64], recipes)}")
    if not may_use(work, "shell_recipe"):
        raise ZooError(f"nothing was built, since {work.name} holds no shell. To grant it: {key}.caps.shell true")
    results = [_build(work, name) for name in names]
    report = "\n".join(text for _, text in results)
    work.summary = " ".join(re.split(r"[:;\n]|\.$", text)[0] + "." for _, text in results)
    if not all(is_good for is_good, _ in results):
        raise ZooError("\n".join([report, *dict.fromkeys(work.notes + work.problems)]))
    return report


def _build(work: Work, name: str) -> tuple[bool, str]:
    try:
        build = work.call("shell_recipe", name=name)
    except ZooError as error:
        return False, f"{name} was not built: {error}"
    if "approval" in build:
        return True, f"{name} waits for `zoo approve {build['approval']}`."
    folder = build["folder"]
    if build["status"] == 0:
        artifacts = [f"  {digest}  {path}" for path, digest in build["artifacts"].items()]
        return True, "\n".join([f"Built {name} in {folder}:", *(artifacts or ["  no artifact; write one to $OUT"])])
    lines = [
        f"{name} failed; see {folder}/build.log:",
        *(f"  {line[:300]}" for line in build["log"].splitlines()[-SHOWN_LINES:]),
    ]
    if not work.request.get("first") and (
        diagnosis := work.think(f"{DIAGNOSE} {PLAINLY}", build["log"], source="build.log")
    ):
        write(work, f"{folder}/diagnosis.md", markdown.page(f"Why {name} failed", markdown.quoted(diagnosis)))
        lines.append(diagnosis)
    return False, "\n".join(lines)
