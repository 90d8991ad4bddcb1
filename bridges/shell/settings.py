"""The `[shell]` table of zoo.toml."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from bridges.host.table import Table, check_path

GitName = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f<>]*[^\x00-\x20<>]$")]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", max_length=200)]
Value = Annotated[  # `zoo config set` reads 30 and true as TOML does.
    str,
    Field(pattern=r"^[^\x00]*$", max_length=4000),
    BeforeValidator(lambda value: str(value).lower() if isinstance(value, int) else value),
]


class ShellSettings(Table):
    toolchains: list[Annotated[str, Field(min_length=1), AfterValidator(check_path)]] = Field([], max_length=32)
    memory_mb: int = Field(4096, ge=64, le=1 << 20)  # Real memory, of all the commands of one turn.
    processes: int = Field(1024, ge=16, le=32_768)  # With their threads.
    tmp_mb: int = Field(1024, ge=1, le=65_536)
    home_mb: int = Field(8192, ge=1, le=1 << 24)
    git_name: GitName = "{soul}"
    git_email: GitName = "{soul}@zoo.invalid"
