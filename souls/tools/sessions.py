"""Hermes' `session_search`."""

from bridges.sessions import Lookup, PastSessions
from souls.toolbox import Toolbox, tool


@tool(needs=[PastSessions.session_find])
def session_search(box: Toolbox, args: Lookup) -> object:
    """Search your earlier conversations by query, read in one by session_id, or with neither list the latest. It shows
    what was said then, which may no longer be so."""
    found = box.use(PastSessions.session_find, **args.model_dump(exclude_defaults=True))
    return found if found["notes"] else {"sessions": found["sessions"]}
