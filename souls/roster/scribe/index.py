"""wiki/index.md: every page by folder, and the links that lead nowhere.

Only the part between the two markers is Scribe's, so an index that the operator began is kept.
"""

import posixpath
from collections import defaultdict

from souls.roster import markdown
from souls.roster.habits import walk, wiki_pages, write
from souls.roster.scribe.log import is_log
from souls.work import Work
from zoolib.wiki.page import Link, Page
from zoolib.wiki.resolver import Resolver

INDEX = "wiki/index.md"
BEGIN, END = "<!-- Scribe rewrites what follows. -->", "<!-- Scribe stops here. -->"
MOST_IN_FOLDER = 2000
MOST_BROKEN = 200  # Of one page.
MOST_CHARS = 400_000


def renew(work: Work) -> str:
    files = walk(work, "wiki")
    titles: dict[str, str] = {}
    aliases: dict[str, list[str]] = {}
    links: dict[str, list[Link]] = {}
    before: str | None = "# Index\n"
    for path, text in wiki_pages(work, files):
        inside = path.removeprefix("wiki/")
        page = Page(_spliced(text or "", "") if path == INDEX else text or "")
        aliases[inside] = page.aliases
        if not is_log(path):  # It tells of the past, and so of files that have gone since.
            links[inside] = page.links
        if path == INDEX:
            before = text
        else:
            titles[inside] = page.title[:120] or posixpath.basename(path)[:-3]
    if before is None:
        return f"{INDEX} is not UTF-8 text, so it was left alone. Save it as UTF-8, or move it away."
    paths = {path.removeprefix("wiki/") for path in (INDEX, *(file["path"] for file in files))}
    resolver = Resolver(paths, lambda: aliases, "wiki")
    broken = [(path, link) for path, found in links.items() for link in _broken(resolver, path, found)]
    if (after := _spliced(before, _listing(titles, broken))) != before:
        write(work, INDEX, after)
    named = "".join(
        f"\nwiki/{path}: {link.target if link.is_path else f'[[{link.target}]]'}" for path, link in broken[:10]
    )
    return f"Indexed {markdown.counted(len(titles), 'page')}; {markdown.counted(len(broken), 'broken link')}.{named}"


def _broken(resolver: Resolver, page: str, links: list[Link]) -> list[Link]:
    """Pick the links that lead nowhere. Of a path that leaves the wiki, Scribe cannot tell."""
    folder = posixpath.dirname(page)
    inside = (link for link in links if not posixpath.normpath(posixpath.join(folder, link.target)).startswith("../"))
    return [link for link in inside if not resolver.resolve(link, page)][:MOST_BROKEN]


def _listing(titles: dict[str, str], broken: list[tuple[str, Link]]) -> str:
    folders = defaultdict(list)
    for path, title in titles.items():
        folders[posixpath.dirname(path)].append(markdown.link(title, path))
    lost = (f"{markdown.link(f'wiki/{path}', path)}: {markdown.inert(link.target)}" for path, link in broken)
    sections = [markdown.section("Broken links", markdown.bullets(lost))]
    for folder, links in sorted(folders.items()):
        sections.append(markdown.section(markdown.inert(folder or "Pages"), markdown.bullets(links, MOST_IN_FOLDER)))
    return markdown.joined(sections, MOST_CHARS)


def _spliced(text: str, listing: str) -> str:
    head, _, rest = text.partition(BEGIN)
    tail = rest.partition(END)[2] if END in rest else "\n"
    return f"{head.rstrip()}\n\n{BEGIN}\n\n{listing}\n\n{END}{tail}"
