"""The systemd unit, and the AppArmor profile."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from prime.deploy.plan import File, render
from zoolib.errors import UsageError


@dataclass(frozen=True)
class Install:
    """Which Zoo runs, and as whom."""

    user: str
    user_home: Path
    home: Path
    command: Sequence[str]

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z_][\w.-]{0,31}", self.user, re.ASCII):
            raise UsageError(f"{self.user[:40]!r} is no user's name")
        if not str(self.home).isprintable() or not re.fullmatch(r"[^\"'\\$=\x00-\x1f]+", self.command[0]):
            raise UsageError(f"systemd cannot take the path {self.home} or {self.command[0]}; use a plainer one")


def system_unit(install: Install, unit: Sequence[str] = (), before_start: Sequence[str] = ()) -> str:
    service = [f"User={install.user}", *(f"ExecStartPre=-{_zoo(install)} {words}" for words in before_start)]
    return _unit(install, ["After=network.target", *unit], service, "multi-user.target")


def for_system(install: Install) -> list[File]:
    return [File(PurePosixPath("/etc/systemd/system/zoo.service"), system_unit(install))]


def for_user(install: Install) -> list[File]:
    path = PurePosixPath(install.user_home, ".config/systemd/user/zoo.service")
    return [File(path, _unit(install, [], [], "default.target"))]


def apparmor_profile(command: Sequence[str]) -> File:
    """Give a profile that follows one program, and all that it starts. AppArmor goes by the path behind any link."""
    program = Path(command[0])
    if len(command) > 1:
        raise UsageError(
            f"there is no `zoo` beside {program}, and a profile for that would free every Python program. "
            "Install the Zoo in a virtual environment"
        )
    if not re.fullmatch(r"[\w /.+~-]+", path := str(program.resolve())):
        raise UsageError(f"AppArmor cannot take the path {path}; install the Zoo in a plainer one")
    return File(PurePosixPath("/etc/apparmor.d/zoo"), render("apparmor/zoo", PROGRAM=path))


def _unit(install: Install, unit: Sequence[str], service: Sequence[str], wanted_by: str) -> str:
    return render(
        "systemd/zoo.service",
        UNIT="\n".join(unit),
        SERVICE="\n".join(service),
        HOME_SETTING=_quoted(f"ZOO_HOME={install.home}"),
        ZOO=_zoo(install),
        WANTED_BY=wanted_by,
    )


def _zoo(install: Install) -> str:
    return " ".join(map(_quoted, ["/usr/bin/env", *install.command]))


def _quoted(word: str) -> str:
    if re.fullmatch(r"[\w/.=+-]+", word):
        return word
    return '"{}"'.format(word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%"))
