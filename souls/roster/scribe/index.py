"""wiki/index.md: every page by folder, and the `[[links]]` that lead nowhere.

Only the part between the two markers is Scribe's, so an index that the operator began is kept.
"""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from souls.roster import markdown
from souls.roster.habits import walk, wiki_pages, write
from souls.work import Work

INDEX = "wiki/index.md"
BEGIN, END = "<!-- Scribe rewrites what follows. -->", "<!-- Scribe stops here. -->"
MOST_IN_FOLDER = 200
MOST_CHARS = 400_000

_FENCE = re.compile(r"\s*(```|~~~)")
_LINK = re.compile(r"`[^`]*`|(?<!\\)\[\[([^\[\]]{1,300})\]\]")
_TITLE = re.compile(r"^# +(\S.*)", re.MULTILINE)


def renew(work: Work) -> str:
    files = walk(work, "wiki")
    known = {name for path in (INDEX, *(file["path"] for file in files)) for name in _names_of(path)}
    titles: dict[str, str] = {}
    broken: list[tuple[str, str]] = []
    before: str | None = "# Index\n"
    for path, text in wiki_pages(work, files):
        if path == INDEX:
            before = text
        else:
            titles[path] = _title(path, text or "")
        broken += [(path, target) for target in _links(text or "") if not _leads_somewhere(path, target, known)]
    if before is None:
        return f"{INDEX} is not UTF-8 text, so it was left alone. Save it as UTF-8, or move it away."
    if (after := _spliced(before, _listing(titles, broken))) != before:
        write(work, INDEX, after)
    named = "".join(f"\n{path}: [[{target}]]" for path, target in broken[:10])
    return f"Indexed {markdown.counted(len(titles), 'page')}; {markdown.counted(len(broken), 'broken link')}.{named}"


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold().removesuffix(".md")


def _names_of(path: str) -> Iterable[str]:
    """Give the names by which a link may mean a page: each tail of its path."""
    steps = _plain(path).split("/")
    return ("/".join(steps[start:]) for start in range(len(steps)))


def _links(text: str) -> list[str]:
    """List what each link names, less its label and heading. Code holds no links."""
    found: list[str] = []
    in_code = False
    for line in text.split("\n"):
        in_code ^= bool(_FENCE.match(line))
        found += [] if in_code else (re.split(r"\\?\||#", link)[0].strip() for link in _LINK.findall(line))
    return list(dict.fromkeys(filter(None, found)))[:MOST_IN_FOLDER]


def _leads_somewhere(page: str, target: str, known: set[str]) -> bool:
    relative = posixpath.normpath(posixpath.join(posixpath.dirname(page), target))
    return any(_plain(name) in known for name in (target.lstrip("/"), target.replace(" ", "-"), relative))


def _title(path: str, text: str) -> str:
    found = _TITLE.search(text[:2000])
    return re.sub(r"\\(\W|_)", r"\1", found[1][:120]).replace("&lt;", "<") if found else posixpath.basename(path)[:-3]


def _listing(titles: dict[str, str], broken: list[tuple[str, str]]) -> str:
    folders = defaultdict(list)
    for path, title in titles.items():
        inside = path.removeprefix("wiki/")
        folders[posixpath.dirname(inside)].append(markdown.link(title, inside))
    lost = (f"{markdown.link(path, path.removeprefix('wiki/'))}: {markdown.inert(target)}" for path, target in broken)
    sections = [markdown.section("Broken links", markdown.bullets(lost))]
    for folder, links in sorted(folders.items()):
        sections.append(markdown.section(markdown.inert(folder or "Pages"), markdown.bullets(links, MOST_IN_FOLDER)))
    text = "\n\n".join(filter(None, sections))
    return text if len(text) <= MOST_CHARS else text[:MOST_CHARS].rpartition("\n")[0] + "\n\n… and more."


def _spliced(text: str, listing: str) -> str:
    head, _, rest = text.partition(BEGIN)
    tail = rest.partition(END)[2] if END in rest else "\n"
    return f"{head.rstrip()}\n\n{BEGIN}\n\n{listing}\n\n{END}{tail}"
