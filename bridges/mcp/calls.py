"""Declares all that passes between Prime and a server's client, with its bounds."""

import json
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import Base64Bytes, BaseModel, Field, model_validator

from bridges.host.messages import Json
from bridges.host.worker_calls import WorkerCall
from bridges.mcp.api import Definition
from bridges.mcp.login import Login, Tokens
from zoolib.errors import ZooError
from zoolib.text import check_plain

MAX_TOOLS = 500
MAX_DEFINITION_CHARS = 32_000
MAX_RESULT_CHARS = 200_000
SENT_RESULT_CHARS = MAX_RESULT_CHARS + 10_000  # So that Prime can mask a secret that lies across the limit.
MAX_IMAGES = 4
MAX_IMAGE_CHARS = 5_000_000  # Of base64, in one result.
TOOLS_AT_ONCE = 10
BLOCK_BYTES = 1 << 16


@dataclass(frozen=True)
class Target:
    """All that a client is told. Without a URL, its server is the program behind `READ` and `WRITE`."""

    name: str
    url: str = ""
    login: Login | None = None
    tunnels: dict[str, int] | None = None  # The loopback port that leads to each URL's host. None if it is unconfined.


class Listed(BaseModel):
    """A tool that a grant can name and a prompt can carry."""

    name: str = Field(pattern=r"^[A-Za-z0-9_./-]{1,128}$")
    description: str
    parameters: Json

    @property
    def definition(self) -> Definition:
        return {"description": self.description, "parameters": self.parameters}

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        try:
            check_plain(self.definition, depth=8)
        except ZooError as error:
            raise ValueError(str(error)) from None
        if len(json.dumps(self.definition)) > MAX_DEFINITION_CHARS:
            raise ValueError("the definition is too long")
        return self


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Json


class Outcome(BaseModel):
    text: str = Field(max_length=SENT_RESULT_CHARS + 100)
    images: list[Annotated[str, Field(max_length=MAX_IMAGE_CHARS)]] = Field([], max_length=MAX_IMAGES)
    is_error: bool


@dataclass(frozen=True)
class SignIn:
    name: str
    url: str
    client_id: str
    port: int


_Block = Annotated[Base64Bytes, Field(max_length=BLOCK_BYTES)]

# What Prime asks of a client. `LIST` counts the server's tools, or gives None if they are as it last listed them.
OPEN = WorkerCall[Target, None]("open", Target, None)
LIST = WorkerCall[None, int | None]("list", None, Annotated[int, Field(ge=0, le=MAX_TOOLS)] | None)
TOOLS_FROM = WorkerCall[int, list[Listed]]("tools", int, Annotated[list[Listed], Field(max_length=TOOLS_AT_ONCE)])
CALL = WorkerCall[ToolCall, Outcome]("call", ToolCall, Outcome)
CLOSE = WorkerCall[None, None]("close", None, None)

# What a client asks of Prime. The blocks are those of a program's pipes, and Prime does not look into them.
READ = WorkerCall[None, bytes]("read", None, _Block)
WRITE = WorkerCall[bytes, None]("write", _Block, None)
KEEP = WorkerCall[Tokens, None]("keep", Tokens, None)

# Between `zoo mcp login` and the process that signs in.
SIGN_IN = WorkerCall[SignIn, Login | None]("sign_in", SignIn, Login | None)
SHOW = WorkerCall[str, None]("show", Annotated[str, Field(max_length=16_000, pattern=r"^[!-~]+$")], None)
