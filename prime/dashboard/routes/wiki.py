"""The wiki's pages."""

from prime.dashboard.routing import Reader, Routes, Words
from prime.dashboard.views import WikiPage
from prime.dashboard.wiki import Wiki

routes = Routes()


@routes.query
def wiki_pages(zoo: Reader) -> list[str]:
    return Wiki(zoo.roots).pages


@routes.query
def wiki_page(zoo: Reader, path: Words, seen: float | None = None) -> WikiPage:
    return Wiki(zoo.roots).page(path, seen)
