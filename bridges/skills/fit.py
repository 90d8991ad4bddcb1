"""Judges a skill for one soul: whether it is offered, what it still lacks, and the command that supplies that."""

import json
import os
import shlex
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

from bridges.authority.credentials import BEARER, Credential
from bridges.declare import capabilities
from bridges.host import hosts, web_rules
from bridges.skills.directory import Skill
from bridges.skills.wants import Token, Wants
from zoolib.errors import ZooError

ANY_SOUL = "SOUL"
# The capabilities that give each of Hermes' toolsets, of which any one will do.
TOOLSETS = {
    "browser": ["browser"],
    "clarify": ["inbox"],
    "code_execution": ["shell"],
    "cronjob": ["schedule"],
    "delegation": ["delegate"],
    "file": ["files"],
    "memory": ["memory"],
    "search": ["search"],
    "session_search": ["sessions"],
    "skills": ["skills"],
    "terminal": ["shell"],
    "todo": ["todo"],
    "vision": ["files"],
    "web": ["web", "search"],
}
# The tools that are no method of their capability.
_TOOLS = {
    "browser": "browser_vision",
    "delegate": "delegate_task",
    "files": "read_file write_file patch search_files vision_analyze",
    "inbox": "clarify",
    "memory": "memory",
    "own_skills": "skills_list skill_manage",
    "schedule": "cronjob",
    "search": "web_search",
    "sessions": "session_search",
    "shell": "terminal process execute_code",
    "todo": "todo",
    "web": "web_extract",
}
_HERMES_ENVIRONMENTS = {"kanban", "docker", "s6"}  # A soul is in none of them.


class Lack(TypedDict):
    kind: Literal["grant", "program", "secret", "variable", "host", "file"]
    name: str
    fix: str  # A command, or nothing if there is none.


@dataclass(frozen=True)
class Supplies:
    """What one soul has."""

    soul: str = ANY_SOUL
    caps: Mapping[str, Any] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)
    credentials: Collection[Credential] = ()  # Those of every soul.
    path: Sequence[str] = ()  # Where its commands find programs.
    toolchains: Sequence[str] = ()


def givers(tool: str) -> list[str]:
    """Name the capabilities that give a tool."""
    if tool.startswith(("mcp_", "mcp-")):
        return ["mcp"]
    return [cap for cap, kind in capabilities().items() if tool in (*kind.methods(), *_TOOLS.get(cap, "").split())]


def unsuited(skill: Skill, held: Collection[str]) -> str:
    """Say why no grant would get this soul offered the skill, if so."""
    if not skill.wants.is_for_linux:
        return "it is not for Linux"
    if skill.wants.environments and _HERMES_ENVIRONMENTS.issuperset(skill.wants.environments):
        return f"it is for Hermes under {skill.wants.environments[0]}"
    for name, caps in _conditions(skill, "requires"):
        if not caps:
            return f"it needs the tools of {name!r}, which no soul has"
    for name, caps in _conditions(skill, "fallback_for"):
        if any(cap in held for cap in caps):
            return f"it only stands in for {name}"
    return ""


def is_offered(skill: Skill, held: Collection[str]) -> bool:
    return not unsuited(skill, held) and all(cap in held for cap in _needed(skill, held))


def lacks(skill: Skill, has: Supplies) -> list[Lack]:
    """List what the skill lacks to work. It blocks."""
    wants, needed = skill.wants, _needed(skill, has.caps)
    if wants.tokens or wants.hosts:
        needed.setdefault("shell", True)
    found = [_grant(cap, scope, has) for cap, scope in needed.items() if not _holds(cap, scope, has)]
    found += [_program(name, has) for name in wants.programs if not _has_program(name, has)]
    for name in wants.variables:
        if name not in has.variables and name not in wants.tokens:
            fix = f"zoo config set souls.{has.soul}.env.{name} VALUE"
            found.append({"kind": "variable", "name": name, "fix": fix})
    found += _on_the_network(skill.wants, has)
    return [*found, *(Lack(kind="file", name=name, fix="") for name in wants.key_files)]


def _on_the_network(wants: Wants, has: Supplies) -> Iterator[Lack]:
    """Yield the secrets and the hosts that are lacking. A host that is set in a variable goes before the text's own."""
    named = [*wants.set_origins(has.variables), *(f"https://{host}" for host in wants.hosts)]
    origins = dict.fromkeys(named, True)  # Whether `*` will do.
    for name, token in wants.tokens.items():
        shown = wants.origin_for(name, has.variables)
        if not token.is_inline and (credential := _credential(name, "" if name in wants.variables else shown, has)):
            origins.pop(shown, None)
            origins[credential.origin] = bool(credential.soul)
        elif name not in has.variables:
            yield _secret(name, token, shown, has)
    held = web_rules.places(has.caps.get("network") or [])
    for origin, any_will_do in origins.items():
        with suppress(ZooError):
            place = hosts.place_of(hosts.parse_url(origin))
            if not any(entry.covers(place) for entry in held if any_will_do or entry.host != "*"):
                fix = f"zoo grant {has.soul} network {shlex.quote(place.entry)} --add"
                yield {"kind": "host", "name": place.entry, "fix": fix}


def _conditions(skill: Skill, kind: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each toolset and tool of a condition, with the capabilities that give it."""
    for name in skill.wants.conditions.get(f"{kind}_toolsets", ()):
        yield name, ["mcp"] if name.startswith("mcp-") else TOOLSETS.get(name, [])
    for name in skill.wants.conditions.get(f"{kind}_tools", ()):
        yield name, givers(name)


def _needed(skill: Skill, held: Collection[str]) -> dict[str, object]:
    """Give the capabilities without which the skill is of no use, with the scope that it asks for or True."""
    choices = [caps for _, caps in _conditions(skill, "requires") if caps]
    if skill.wants.programs or skill.wants.variables:
        choices.append(["shell"])
    return {next((cap for cap in caps if cap in held), caps[0]): True for caps in choices} | skill.needs


def _holds(cap: str, scope: object, has: Supplies) -> bool:
    if not (held := has.caps.get(cap)) or scope is True:
        return bool(held)
    try:
        return capabilities()[cap].narrows(capabilities()[cap].parse_scope(scope), held)
    except ZooError:  # No grant could be of that form.
        return True


def _grant(cap: str, scope: object, has: Supplies) -> Lack:
    fix = f"zoo grant {has.soul} {cap}"
    if not isinstance(capabilities()[cap].default, bool):
        value = "VALUE" if scope is True else shlex.quote(json.dumps(scope, default=str))
        fix += f" {value} --add"
    return {"kind": "grant", "name": cap, "fix": fix}


def _has_program(name: str, has: Supplies) -> bool:
    return bool(shutil.which("python3" if name == "python" else os.path.basename(name), path=":".join(has.path)))


def _program(name: str, has: Supplies) -> Lack:
    fix = f"sudo apt install -- {shlex.quote(name)}  # or whichever package has it"
    if found := shutil.which(os.path.basename(name)):  # The operator has it, where no sandbox looks.
        folders = [*has.toolchains, os.path.dirname(os.path.realpath(found))]
        fix = f"zoo config set shell.toolchains {shlex.quote(json.dumps(folders, ensure_ascii=False))}"
    return {"kind": "program", "name": name, "fix": fix}


def _credential(variable: str, origin: str, has: Supplies) -> Credential | None:
    """Find the secret that is named after a variable, or else that goes to the origin anyway."""
    own = [each for each in has.credentials if each.soul in ("", has.soul)]
    return next((each for each in own if each.variable == variable or each.origin == origin), None)


def _secret(name: str, token: Token, origin: str, has: Supplies) -> Lack:
    if token.is_inline:
        why = "Prime adds no secret to a path or a body, so the soul would hold it"
        return {"kind": "variable", "name": name, "fix": f"zoo config set souls.{has.soul}.env.{name} VALUE  # {why}"}
    is_shared = has.soul == ANY_SOUL
    words = ["zoo", "secrets", "set", name if is_shared else f"{name}.{has.soul}"]
    words += ["--host", origin.removeprefix("https://") or "HOST"]
    if token.form.startswith("?"):
        words += ["--query", token.form[1:].partition("=")[0]]
    elif token.form not in ("", BEARER):
        words += ["--header", token.form]
    fix = shlex.join(words if is_shared else [*words, "--soul", has.soul])
    doubt = "" if token.form else "  # with --header or --query, unless it is a bearer token"
    return {"kind": "secret", "name": name, "fix": fix + doubt}
