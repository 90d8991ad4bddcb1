"""What Prime asks of the embedder. Bytes travel in Base64, and a vector or a list of cosines is float32."""

from typing import Annotated

from pydantic import BaseModel, Field

from bridges.host.worker_calls import WorkerCall

KEY_BYTES = 8  # A vector is named by so much of its hash.
MAX_VECTOR_CHARS = 48 << 10  # Room for 8,192 dimensions.


class Comparison(BaseModel):
    query: str
    keys: str  # Of the vectors to compare it with, one after another.


class Compared(BaseModel):
    cosines: str = ""  # One for each key.
    lacking: str = ""  # Or the keys of the vectors that it must be given first.


LOAD = WorkerCall[None, None]("load", None, None)
DOWNLOAD = WorkerCall[None, None]("download", None, None)
EMBED = WorkerCall[list[str], list[str]]("embed", list[str], list[Annotated[str, Field(max_length=MAX_VECTOR_CHARS)]])
HOLD = WorkerCall[dict[str, str], None]("hold", dict[str, str], None)  # Takes vectors by key.
COMPARE = WorkerCall[Comparison, Compared]("compare", Comparison, Compared)
