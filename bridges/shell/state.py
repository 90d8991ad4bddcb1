"""Carries a shell's directory, variables and functions from one command to the next.

Each command gets a new shell, so none can hang the next. It reports its state as it exits, and Prime keeps that.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from string import ascii_letters

from bridges.host.sandboxes import PATH, WORK
from bridges.shell.workbench import OWN

REPORT, DEFINITIONS = 100, 101  # Descriptors.
MAX_REPORT_BYTES = 1 << 20
MAX_EXPORTED_BYTES = 100_000  # With more in one variable the kernel would start no program.
_END = b"\0end"
_SHELLS_OWN = ("PWD", "OLDPWD", "SHLVL", "_", "SHELLOPTS", "BASHOPTS")
_BASHS_OWN = (
    "BASH*|__zoo*|_|COMP_*|DIRSTACK|EPOCH*|EUID|FUNCNAME|GROUPS|HIST*|HOSTNAME|HOSTTYPE|IFS|LINENO|MACHTYPE|OPTERR|"
    "OPTIND|OSTYPE|PIPESTATUS|PPID|PS4|RANDOM|SRANDOM|SECONDS|SHELL|SHELLOPTS|UID"
)
_NAMES = " ".join(f'"${{!{letter}@}}"' for letter in f"{ascii_letters}_")  # Of all variables, with no fork.
_LIST_IN_SH = "/usr/bin/env -0; command printf '\\0'"
_LIST_IN_BASH = (
    f"__zoo_own=(); for __zoo_name in {_NAMES}; do if [[ ${{!__zoo_name@a}} == *x* ]]; "
    """then command printf '%s=%s\\0' "$__zoo_name" "${!__zoo_name}"; """
    f'else case $__zoo_name in {_BASHS_OWN}) ;; *) __zoo_own+=("$__zoo_name");; esac; fi; done; '
    """command printf '\\0'; [[ $__zoo_own ]] && declare -p "${__zoo_own[@]}"; declare -f; alias -p"""
)
_PYTHON = f"import sys; sys.path.insert(1, '{OWN}/python'); import hermes_tools; hermes_tools._main()"


@dataclass(frozen=True)
class State:
    directory: str = WORK
    variables: Mapping[str, str | None] = field(default_factory=dict)  # The exported ones that were set or unset.
    definitions: bytes = b""  # bash's functions, aliases and other variables, as a script.

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        return {name: value for name, value in {**base, **self.variables}.items() if value is not None}

    @classmethod
    def parse(cls, untrusted_report: bytes, base: Mapping[str, str]) -> "State | None":
        """Read a shell's report. One that was killed, or that replaced itself by `exec`, leaves none."""
        directory, _, rest = untrusted_report.partition(b"\0")
        exported, found, definitions = rest.removesuffix(_END).partition(b"\0\0")
        if not (found and rest.endswith(_END) and directory.startswith(b"/")) or len(exported) > MAX_EXPORTED_BYTES:
            return None
        pairs = (entry.partition("=") for entry in exported.decode(errors="replace").split("\0"))
        now = {name: value for name, _, value in pairs if name and name not in _SHELLS_OWN}
        changed = {name: now.get(name) for name in sorted({*base, *now}) if now.get(name) != base.get(name)}
        return cls(directory.decode(errors="replace"), changed, definitions)


@cache
def shell() -> str:
    paths = (f"{folder}/bash" for folder in PATH)
    return next((path for path in paths if os.access(path, os.X_OK)), "/bin/sh")


def command_line(*, python: bool) -> list[str]:
    """Give the shell that runs $ZOO_COMMAND in $ZOO_DIRECTORY. It is one line, so errors name the command's own."""
    is_bash = shell().endswith("bash")
    steps = [
        "__zoo_report() { set +eux; unset -f __zoo_report; { command printf '%s\\0' \"$PWD\"; "
        f"{_LIST_IN_BASH if is_bash else _LIST_IN_SH}; command printf '\\0end'; }} >/dev/fd/{REPORT}; }}",
        "__zoo_command=$ZOO_COMMAND __zoo_directory=$ZOO_DIRECTORY; unset ZOO_COMMAND ZOO_DIRECTORY",
        *(["shopt -s expand_aliases"] if is_bash else []),
        f". /dev/fd/{DEFINITIONS} 2>/dev/null",
        "trap '{ __zoo_report; } 2>/dev/null' EXIT",
        'command cd -- "$__zoo_directory" 2>/dev/null || '
        '{ echo "[the command was not run, since there is no directory $__zoo_directory]"; exit 126; }',
        f'export ZOO_COMMAND="$__zoo_command"; exec python3 -c "{_PYTHON}"' if python else 'eval "$__zoo_command"',
        "{ __zoo_status=$?; __zoo_report; } 2>/dev/null; exit $__zoo_status",  # The command may have set its own trap.
    ]
    return [shell(), "-c", "; ".join(steps), os.path.basename(shell())]
