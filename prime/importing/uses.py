"""Finds the variables and hosts that a profile's skills and job scripts name."""

import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from bridges.authority.credentials import BEARER
from bridges.host import hosts
from bridges.skills.directory import SKILL_FILE, Skill, read_skill
from bridges.skills.wants import Token, Wants, read_wants
from prime.importing.tree import Source
from prime.settings.schema import MAX_JOB_HOSTS, Job
from zoolib.errors import ZooError

MAX_SCRIPT_BYTES = 1 << 20
_ORIGIN = re.compile(r"""https?://(?!169\.254\.)[a-zA-Z0-9.:-]{0,260}[a-zA-Z0-9](?=\.?(?:$|[\s/?"'`),;>]))""")


@dataclass
class Uses:
    files: Mapping[str, Source] = field(default_factory=dict)  # By their paths in the soul's folder.
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)  # All of .env.
    skills_off: Collection[str] = ()

    @cached_property
    def skills(self) -> list[Skill]:
        """Give the skills that are on. The import's report names those that do not load."""
        found = []
        for path, source in self.files.items():
            if path.startswith("skills/") and os.path.basename(path).casefold() == SKILL_FILE.casefold():
                with suppress(ZooError):
                    found.append(replace(read_skill(source.folder, source.path), file=path.removeprefix("skills/")))
        return [skill for skill in found if skill.wants.is_for_linux and not skill.is_among(self.skills_off)]

    def of_job(self, job: Job) -> dict[str, Wants]:
        """Give what a job's script and each of its skills want, by a name to show."""
        found = {f"the skill {skill.name}": skill.wants for skill in self.skills if skill.is_among(job.skills)}
        if source := self.files.get(f"scripts/{job.script}"):
            with suppress(ZooError):
                text = source.folder.read_text(source.path, MAX_SCRIPT_BYTES)
                found[f"the script {job.script}"] = _of_script(text, self.environment)
        return found

    def variables_of(self, job: Job) -> list[str]:
        """List the variables of .env without which a job cannot run."""
        named = {name for wants in self.of_job(job).values() for name in wants.variables}
        return sorted(name for name in named & self.environment.keys() if name.isupper() and name != "HERMES_HOME")

    def hosts_of(self, job: Job) -> list[str]:
        """List the hosts that a job's prompt, its script and its skills' commands ask, also by way of a variable."""
        found = list(_origins(job.prompt).values())
        for wants in self.of_job(job).values():
            found += wants.hosts
            found += _origins(" ".join(self.environment.get(name, "") for name in wants.variables)).values()
        return list(dict.fromkeys(found))[:MAX_JOB_HOSTS]


def _origins(text: str) -> dict[str, str]:
    """Give the origin of each URL in a text, with its host as a grant spells it. No cloud's metadata address counts."""
    found = {}
    for origin in _ORIGIN.findall(text):
        with suppress(ZooError):
            found[origin] = hosts.place_of(hosts.parse_url(origin)).entry
    return found


def _of_script(text: str, environment: Mapping[str, str]) -> Wants:
    """Read a script like a skill. One that asks a single host with a single bearer token needs no `curl` to show it."""
    code = re.sub(r"(?m)^[ \t]*#.*", "", text)
    named = sorted(environment.keys() & set(re.findall(r"\w+", code)))
    wants = read_wants({"required_environment_variables": named}, code)
    origins, tokens = _origins(code), dict(wants.tokens)
    asked = {*origins, *wants.set_origins(environment)}
    is_plain = len(asked) == 1 and code.count("://") == len(_ORIGIN.findall(code))  # No URL is pieced together.
    if list(tokens.values()) == [Token()] and is_plain and "Bearer " in code:
        tokens = dict.fromkeys(tokens, Token(asked.pop(), BEARER))
    return replace(wants, hosts=list(origins.values()), tokens=tokens)
