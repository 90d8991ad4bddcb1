"""The arguments and results of the methods of `files`."""

from typing import Annotated, Self, TypedDict

from pydantic import Field, model_validator

from bridges.declare import Arguments
from bridges.files.tree import MAX_FILE_BYTES

PAGE_CHARS = 20_000
MAX_LISTED = 200
MAX_PAGE_CHARS = 900_000  # Of one `file_page`. As JSON, each may take six bytes.
MAX_PART_BYTES = 3 << 20
MAX_EDITS = 20_000


def _is_unset(value: object) -> bool:
    return value is None


class Place(Arguments):
    path: str = Field(max_length=1024, description="Starts with a granted folder, such as wiki/log.md")


class Listing(Place):
    path: str = Field("", max_length=1024)


class Read(Place):
    offset: int = Field(0, ge=0, description="The character to start at")
    limit: int = Field(PAGE_CHARS, ge=1, description="The most characters")


class Lines(Place):
    line: int = Field(1, ge=1, le=10**9)
    column: int = Field(1, ge=1)
    lines: int = Field(MAX_PAGE_CHARS, ge=1, le=MAX_PAGE_CHARS, description="The most lines")
    chars: int = Field(MAX_PAGE_CHARS, ge=1, le=MAX_PAGE_CHARS, description="The most characters")


class Part(Place):
    offset: int = Field(0, ge=0)
    limit: int = Field(MAX_PART_BYTES, ge=0, le=MAX_PART_BYTES)


class Append(Place):
    text: str = Field(max_length=MAX_FILE_BYTES, repr=False)


class Edit(Arguments):
    line: int = Field(ge=1)
    drop: int = Field(ge=0, description="How many lines go, from that one on")
    text: str = Field(max_length=MAX_FILE_BYTES, description="The lines in their place")


class Write(Place):
    text: str | None = Field(None, max_length=MAX_FILE_BYTES, repr=False, exclude_if=_is_unset)
    edits: list[Edit] | None = Field(
        None, max_length=MAX_EDITS, repr=False, exclude_if=_is_unset, description="In place of a whole text"
    )
    version: str | None = Field(
        None,
        max_length=64,
        repr=False,
        exclude_if=_is_unset,
        description='Write only over this version, or over "any", or a "new" file. The answer names the next version',
    )

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if (self.text is None) == (self.edits is None):
            raise ValueError("give text, or else edits")
        return self


class Search(Place):
    query: str = Field(min_length=1, max_length=200, description="Plain text, in any letter case")


class Move(Place):
    to: str = Field(max_length=1024)
    replace: bool = Field(False, description="Overwrite a file that is there")


class Batch(Arguments):
    paths: list[Annotated[str, Field(max_length=1024)]] = Field(max_length=MAX_LISTED)


class Walk(Place):
    skip: int = Field(0, ge=0, le=10**9)
    limit: int = Field(5000, ge=1, le=5000)
    skipped: bool = Field(False, description="Also list what cannot be opened, as `path` and `skipped`, the reason")
    ignore: list[Annotated[str, Field(max_length=100)]] = Field(
        [], max_length=200, description="Patterns for names of files and folders to pass over, such as *.pyc"
    )


class FileInfo(TypedDict):
    path: str
    size: int
    modified_ns: int


class Bytes(TypedDict):
    base64: str
    size: int  # Of the whole.
    version: str


class SkippedInfo(TypedDict):
    path: str
    skipped: str  # Why it cannot be opened.
