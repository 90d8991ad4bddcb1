"""Searches the web."""

import html
import re

from bridges.host.hosts import MAX_URL_CHARS
from bridges.search.capability import Query, Search
from souls.toolbox import Toolbox, tool
from zoolib.text import one_line

_MARKED = re.compile(r"</?strong>")  # Brave marks the words of the query so.


@tool(needs=[Search.search_request])
def web_search(box: Toolbox, args: Query) -> object:
    """Search the web. Gives titles, URLs and short descriptions."""
    from souls.hermes.search import hits_in

    answer = box.use(Search.search_request, **args.model_dump())

    def plain(text: str, limit: int) -> str:
        text = text[: 4 * limit]
        return one_line(html.unescape(_MARKED.sub("", text)) if answer["engine"] == "brave-free" else text, limit)

    by_url = {}
    for hit in hits_in(answer, args):
        if (url := hit["url"]).startswith(("http://", "https://")) and len(url) <= MAX_URL_CHARS and url not in by_url:
            by_url[url] = {
                "title": plain(hit["title"], 200),
                "url": one_line(url, MAX_URL_CHARS),
                "description": plain(hit["description"], 600),
            }
    return {"results": list(by_url.values())[: args.limit]}
