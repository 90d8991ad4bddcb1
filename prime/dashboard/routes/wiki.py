"""The wiki's pages."""

from typing import TypedDict

from prime.dashboard.routing import Number, Reader, Routes, Words
from prime.dashboard.wiki.article import Article, article
from prime.dashboard.wiki.files import Wiki
from prime.dashboard.wiki.search import Hits, search

routes = Routes()


class WikiPage(TypedDict):
    modified: float | None  # None if there is no such page.
    article: Article | None  # None if the file is as the page has `seen` it.


@routes.query
def wiki_pages(zoo: Reader) -> list[str]:
    return Wiki(zoo.roots.shared_rw).pages


@routes.query
def wiki_page(
    zoo: Reader, path: Words, part: Number | None = None, at: Words = "", show: Words = "", seen: float | None = None
) -> WikiPage:
    wiki = Wiki(zoo.roots.shared_rw)
    modified = wiki.modified(path)
    return {"modified": modified, "article": None if modified in (seen, None) else article(wiki, path, part, at, show)}


@routes.query
def wiki_search(zoo: Reader, find: Words) -> Hits:
    return search(Wiki(zoo.roots.shared_rw), find)
