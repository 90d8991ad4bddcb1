"""The control methods for the labels of files."""

from typing import Protocol, TypedDict

from bridges.host.control import ControlApi


class Labelled(TypedDict):
    path: str
    labels: dict[str, str]  # Each that is set, with its source.


class FileLabels(Labelled):
    """What a soul gets from reading a file, or all that lies beneath a folder."""

    outside: list[Labelled]  # The first of the entries beneath a folder that are `outside`.
    outside_count: int
    cleared: int


class MarksApi(ControlApi, Protocol):
    async def file_labels(self, path: str, vouch: bool = False) -> FileLabels:
        """Tell the labels of a file or a folder. With `vouch`, first clear `outside` from it and all beneath it."""
