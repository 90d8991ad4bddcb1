"""The `[folders]` table of zoo.toml, which names the operator's own folders so that they can be granted."""

import os
import re
from typing import Annotated

from pydantic import AfterValidator, Field

from bridges.files.scope import ROOTS
from bridges.host.table import check_path

MAX_FOLDERS = 100


def check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,63}", name, re.ASCII):
        raise ValueError("a folder's name has up to 64 letters, digits, dashes and underscores")
    if name.lower() in ROOTS:
        raise ValueError(f"{name} is one of the Zoo's own folders; pick another name")
    return name


def _check_place(path: str) -> str:
    if not os.path.isabs(os.path.expanduser(check_path(path))):
        raise ValueError("write the whole path, starting with / or ~/")
    return path


FolderSettings = Annotated[
    dict[
        Annotated[str, AfterValidator(check_name)], Annotated[str, Field(max_length=4096), AfterValidator(_check_place)]
    ],
    Field(max_length=MAX_FOLDERS),
]
