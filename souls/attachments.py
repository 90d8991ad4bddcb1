"""Hands Prime the files that a model's reply names with `MEDIA:`, so that they go to the operator with it."""

from functools import cache

from bridges.inbox.capability import Messaging
from bridges.inbox.markers import replace_media
from souls.recording import Cancelled
from souls.work import Work
from zoolib.errors import ZooError
from zoolib.text import one_line

ATTACH = Messaging.reply_attach.__name__
MAX_REFUSED = 3  # After so many it stops trying, as a run may make only so many failing calls.


def attach_files(work: Work, reply: str) -> str:
    """Give the reply with the marker of each carried file replaced by its path. One that fails is reported."""
    refused: list[str] = []

    @cache
    def attach(path: str) -> str | None:
        try:
            is_carried = len(refused) < MAX_REFUSED and work.holds(ATTACH) and work.call(ATTACH, path=path) is True
        except Cancelled:
            raise
        except ZooError as error:
            refused.append(path)
            work.partly_failed(f"The file {one_line(path)} was not sent: {error}")
            return None
        return f"`{path}`" if is_carried else None

    return replace_media(reply, attach)
