"""What souls have told the operator."""

import sys
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bridges.host.paths import Home
from bridges.inbox.api import InboxApi, Message
from bridges.inbox.wording import body_of, heading_of
from prime.cli.decorators import command, json_option
from prime.cli.home import database
from prime.cli.output import paint, relative, say, show, show_json, show_reply, write
from prime.control.client import call
from prime.control.progress import is_terminal
from zoolib.errors import NotRunning, UsageError
from zoolib.text import visible

if TYPE_CHECKING:
    from bridges.inbox.store import InboxStore


@command("zoo inbox", "zoo inbox --all", "zoo inbox 12 --save ~/Downloads", "zoo inbox --json --mark-read")
@click.argument("ids", metavar="[ID]...", nargs=-1, type=click.IntRange(0, 2**62))
@click.option("--all", "everything", is_flag=True, help="Also show the messages that you have read.")
@click.option("--save", metavar="DIR", type=click.Path(file_okay=False, path_type=Path), help="Save their files here.")
@click.option("--mark-read/--keep-unread", default=None, help="By default only a terminal marks what it shows as read.")
@json_option
def inbox(
    home: Home, ids: tuple[int, ...], everything: bool, save: Path | None, mark_read: bool | None, as_json: bool
) -> int:
    """Show the unread messages, results of jobs and open questions, oldest first."""
    from bridges.inbox.store import InboxStore

    store = InboxStore(database(home))
    messages = store.named(ids) if ids else store.listed(everything=everything)
    if missing := set(ids) - {message["id"] for message in messages}:
        raise UsageError(f"there is no message {min(missing)}; `zoo inbox --all` lists those that are kept")
    for message in messages:
        if as_json:
            show_json(message)
        else:
            _show(message, is_saved=save is not None)
    if not (messages or as_json):
        say("The inbox is empty." if everything else "Nothing is unread. `zoo inbox --all` shows earlier messages.")
    is_saved = save is None or _save_files(store, messages, save)
    is_marking = is_terminal(sys.stdout) and not as_json if mark_read is None else mark_read
    if is_marking and (unread := [message["id"] for message in messages if not message["read"]]):
        try:
            call(home, InboxApi.mark_read, ids=unread)
        except NotRunning:
            if mark_read:
                raise
            say("These stay unread, because the Zoo is down.")
    return int(not is_saved)


def _show(message: Message, *, is_saved: bool) -> None:
    """Print a message. Its text is indented, so that no line of it can pass for a heading."""
    id, task = message["id"], message["task"][:8]
    when = relative(message["at"]) + (task and f", task {task}")
    write(paint(visible(f"{id}: {heading_of(message)} ({when})"), bold=True) + "\n")
    show_reply(body_of(message), indent="    ")
    for file in message["files"]:
        show(f"  File: {file['name']} ({file['size']:,} bytes{'' if file['kept'] else ', no longer kept'})")
    if not is_saved and any(file["kept"] for file in message["files"]):
        show(f"  Save with `zoo inbox {id} --save DIR`.")
    if message["open"]:
        show(f'  Answer with `zoo ask {message["soul"]} --task {task} "…"`.')
    show("")


def _save_files(store: "InboxStore", messages: list[Message], folder: Path) -> bool:
    """Save the messages' files, and say whether there were any and all were still kept."""
    files = [file for message in messages for file in message["files"]]
    is_whole = bool(files)
    for file in files:
        if (content := store.content_of(file)) is None:
            say(f"{file['name']} is no longer kept.")
            is_whole = False
        else:
            say(f"Saved {_write_new(folder, file['name'], content)}")
    if not files:
        say("These messages carry no file.")
    return is_whole


def _write_new(folder: Path, name: str, content: bytes) -> Path:
    """Write a file under a free name. A soul chose the name, so it replaces nothing and makes no hidden file."""
    folder.mkdir(parents=True, exist_ok=True)
    first = folder / (name.lstrip(".") or "file")
    others = (first.with_stem(f"{first.stem}-{number}") for number in count(2))
    path = first
    while True:
        try:
            with path.open("xb") as file:
                file.write(content)
        except FileExistsError:
            path = next(others)
        else:
            return path
