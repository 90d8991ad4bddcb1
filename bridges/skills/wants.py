"""Reads what a skill wants of its surroundings, from Hermes' front matter and the commands in its text. No I/O."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from bridges.authority.credentials import origin_of

MAX_WANTS = 50  # Of one kind.
MAX_COMMAND_CHARS = 2000  # In which a path or a body is looked for.
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")
_TOKEN = re.compile(r"(^|_)((API)?KEY|TOKEN|SECRET|PASS(WORD)?|PAT)$", re.IGNORECASE)
_HOST = re.compile(r"https://((?:[a-z0-9-]{1,63}\.){1,8}[a-z]{2,20})(?![\w.${<@-])")
_EXAMPLE = re.compile(r"(^|\.)(example|your|my-)|\.(local|test|invalid)$")
_IN_HEADER = re.compile(r"""["']([A-Za-z-]{1,64}: (?:[A-Za-z]{1,16} )?)\$\{?(\w{1,64})\}?["']""", re.ASCII)
_IN_QUERY = re.compile(r"[?&](\w{1,64}=)\$\{?(\w{1,64})", re.ASCII)
_AS_GET = re.compile(r"\s(-s?G|--get)\s")  # Then curl puts its fields into the query.
_IN_FIELD = re.compile(r"""\s["']?(\w{1,64}=)\$\{?(\w{1,64})""", re.ASCII)
_PATH_OR_BODY = re.compile(
    r"""https://[^\s"'?]+|\s(?:-d|-F|--data\S*|--form\S*|--json)\s+(?:'[^']*'|"(?:\\.|[^"\\])*"|[^\s'"])+"""
)
_USED = re.compile(r"\$\{?(\w{1,64})", re.ASCII)
_SKILL_PATH = re.compile(r"skills/((?:\w[\w.-]{0,63}/){0,8}\w[\w-]{0,63})")


@dataclass(frozen=True)
class Token:
    """A variable that holds a secret, with how the skill's commands send it, as far as they show that."""

    origin: str = ""
    form: str = ""  # As in a `Credential`.
    is_inline: bool = False  # It stands in a path or a body, where Prime adds no secret.


@dataclass(frozen=True)
class Wants:
    is_for_linux: bool = True
    environments: list[str] = field(default_factory=list)
    conditions: Mapping[str, list[str]] = field(default_factory=dict)  # Such as `requires_toolsets`.
    programs: list[str] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)  # All that it declares and cannot do without.
    key_files: list[str] = field(default_factory=list)
    tokens: Mapping[str, Token] = field(default_factory=dict)  # Also those that only its commands name.
    hosts: list[str] = field(default_factory=list)  # That its curl commands ask.
    paths: list[str] = field(default_factory=list)  # That it names beneath a folder `skills/`.

    def set_origins(self, variables: Mapping[str, str]) -> list[str]:
        return [origin for name in self.variables if (origin := origin_of(variables.get(name, "")))]

    def origin_for(self, token: str, variables: Mapping[str, str]) -> str:
        """Say where a token goes: to the host in its commands, or else to the first that is set in a variable."""
        return self.tokens[token].origin or next(iter(self.set_origins(variables)), "")


def read_wants(front: Mapping[str, object], text: str) -> Wants:
    from agent.skill_utils import extract_skill_conditions, skill_matches_platform_list

    prerequisites = _table(front.get("prerequisites"))
    declared = front.get("required_environment_variables"), _table(front.get("setup")).get("collect_secrets")
    variables = _names(*declared, prerequisites.get("env_vars"))
    variables = [name for name in variables if _VARIABLE.fullmatch(name)]
    commands = [line for line in text.replace("\\\n", " ").split("\n") if "curl " in line]
    shown = _tokens_in(commands)
    tokens = {name: Token() for name in variables if _TOKEN.search(name)}
    tokens |= {name: token for name, token in shown.items() if name in tokens or (token.origin and "_" in name)}
    return Wants(
        is_for_linux=skill_matches_platform_list(_names(front.get("platforms"))),
        environments=[name.lower() for name in _names(front.get("environments"))],
        conditions={kind: _names(names) for kind, names in extract_skill_conditions(front).items()},
        programs=_names(prerequisites.get("commands"), front.get("required_commands")),
        variables=variables,
        key_files=_names(front.get("required_credential_files")),
        tokens=tokens,
        hosts=list(dict.fromkeys(host for line in commands if "| bash" not in line for host in _hosts(line)))[
            :MAX_WANTS
        ],
        paths=list(dict.fromkeys(_SKILL_PATH.findall(text)))[:MAX_WANTS],
    )


def _tokens_in(commands: list[str]) -> dict[str, Token]:
    uses = defaultdict[str, Counter[Token]](Counter)
    for line in commands:
        origin = "".join(f"https://{host}" for host in _hosts(line))
        inline = _USED.findall(" ".join(_PATH_OR_BODY.findall(line[:MAX_COMMAND_CHARS])))
        sent = {name: Token(origin, is_inline=True) for name in inline}
        patterns = [("", _IN_HEADER), ("?", _IN_QUERY), *([("?", _IN_FIELD)] if _AS_GET.search(line) else [])]
        for start, pattern in patterns:
            sent |= {name: Token(origin, f"{start}{before}{{}}") for before, name in pattern.findall(line)}
        for name in filter(_TOKEN.search, sent):
            uses[name][sent[name]] += 1
    return {
        name: max(counts, key=lambda token: (bool(token.form), bool(token.origin), counts[token]))
        for name, counts in list(uses.items())[:MAX_WANTS]
    }


def _hosts(line: str) -> list[str]:
    """Give the first host that a command names. Any later one is data."""
    found = _HOST.search(line, line.index("curl "))
    return [found[1]] if found and not _EXAMPLE.search(found[1]) else []


def _table(value: object) -> Mapping[str, object]:
    return value if isinstance(value, dict) else {}


def _names(*values: object) -> list[str]:
    """Give the names that are not optional. Each value is a name, a table with one, or a list of those."""
    names = []
    for item in (item for value in values for item in (value if isinstance(value, list) else [value])):
        if isinstance(item, dict):
            purpose = item.get("required_for")
            is_optional = item.get("optional") or (isinstance(purpose, str) and purpose.lower().startswith("optional"))
            item = None if is_optional else item.get("name") or item.get("env_var") or item.get("path")  # noqa: PLW2901
        if isinstance(item, str):
            names += [name.strip()[:200] for name in item.split(",") if name.strip()]
    return list(dict.fromkeys(names))[:MAX_WANTS]
