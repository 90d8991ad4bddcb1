"""The `[backup]` table of zoo.toml: what a backup holds, who can open it, and where and when it goes."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from bridges.host.table import ScheduleText, Table, check_path


def _check_recipient(text: str) -> str:
    from identities.age import parse_recipient

    parse_recipient(text)
    return text.strip()


def check_remote(remote: str) -> str:
    if remote.startswith("-") or not remote.isprintable():
        raise ValueError("expected a git remote such as git@host:zoo-backup.git, or a path")
    if re.match(r"https?://[^/]*@|\w+://[^/:]*:[^/]*@", remote):
        raise ValueError("a remote may hold no password or token; use an SSH key or a git credential helper")
    return remote


def _check_choice(value: object) -> object:
    if value != "auto" and not isinstance(value, bool):
        raise ValueError('expected true, false or "auto"')
    return value


Choice = Annotated[bool | Literal["auto"], BeforeValidator(_check_choice)]


class Backup(Table):
    recipients: list[Annotated[str, AfterValidator(_check_recipient)]] = Field([], max_length=50)
    folder: Annotated[str, AfterValidator(check_path)] = ""
    schedule: ScheduleText = "daily 03:30"
    keep: int = Field(14, ge=1)
    git: Annotated[str, AfterValidator(check_remote)] = ""
    git_schedule: ScheduleText = "every 1h"
    git_keep: int = Field(0, ge=0)  # Commits. With 0 the remote's history is never rewritten.
    plaintext: list[str] = []
    tools: list[Annotated[str, Field(pattern=r"^~?/.*[^/]")]] = []
    store: Choice = "auto"
    reference: Choice = "auto"
