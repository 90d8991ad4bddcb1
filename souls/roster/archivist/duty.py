"""Keeps a hashed catalogue of the store, and reports changes, duplicates and silent corruption."""

import itertools
from pathlib import PurePath

from souls.roster import markdown
from souls.roster.archivist.catalogue import Card, Catalogue
from souls.roster.archivist.survey import Survey
from souls.roster.habits import MAX_PAGE_BYTES, MAX_WALKED, PLAINLY, may_use, read, write
from souls.roster.markdown import counted, inert
from souls.work import Work
from zoolib.text import one_line, to_json

PAGE = "wiki/archive/catalogue.md"
MOST_LISTED = 500
MOST_DESCRIBED = 20
EXCERPT_CHARS = 600
SIGNAL_LIST_BYTES = 16_000
DESCRIBE = "Say what each of these files is, on one line for each, in the form `path: description`."
_TEXT = set(".md .txt .csv .tsv .json .toml .yaml .yml .xml .html .log .py .sh .rst .ini .org .tex".split()) | {""}


def run(work: Work) -> str:
    catalogue = Catalogue(work)
    survey = Survey(work, catalogue.cards)
    survey.take()
    if any(survey.changes.values()) and may_use(work, "signal_send"):  # Before saving, so that a crash cannot lose it.
        counts = {change: len(paths) for change, paths in survey.changes.items()}
        work.send(
            "store_update", **{change: _fitting(paths) for change, paths in survey.changes.items()}, counts=counts
        )
    described = _describe(work, catalogue.cards, survey.changes["added"])
    catalogue.save()
    corrupt = [card.path for card in catalogue.cards.values() if card.corrupt]
    if corrupt:
        fix = "Restore it from a backup, or touch it to accept it."
        work.alert(
            "corruption", f"Silent corruption in {_some(corrupt)}: other content under the same size and date. {fix}"
        )
    if survey.unreadable:
        work.alert("unreadable", f"{_some(survey.unreadable)} cannot be read. Check its name, owner, mode and disk.")
    summary = _summary(catalogue, survey)
    if (text := _page(catalogue, corrupt)) != read(work, PAGE):
        write(work, PAGE, text)
    return "\n".join([summary, *work.alerts.values(), described]).strip()


def _describe(work: Work, cards: dict[str, Card], added: list[str]) -> str:
    """One call for the newest files. Those that it could not be made for wait for the next run."""
    waiting = dict.fromkeys([*work.memory.get("undescribed", []), *added])
    paths = work.memory["undescribed"] = [path for path in waiting if path in cards][-MOST_DESCRIBED:]
    if not paths or work.request.get("first"):
        return ""
    material = "\n\n".join(_sample(work, cards[path]) for path in paths) if work.has_model else ""
    answer = work.think(f"{DESCRIBE} {PLAINLY}", material, source="files in the store")
    if not answer:
        return ""
    lines = [line.strip("-* ").replace("`", "") for line in answer.split("\n")]
    for path in paths:
        said = (line.removeprefix(f"{path}:") for line in lines if line.startswith(f"{path}:"))
        cards[path].about = one_line(next(said, answer if len(paths) == 1 else ""))
    work.memory["undescribed"] = []
    return answer


def _sample(work: Work, card: Card) -> str:
    is_text = PurePath(card.path).suffix.lower() in _TEXT and card.size <= MAX_PAGE_BYTES
    return f"{card.path} ({card.size:,} bytes)\n{((is_text and read(work, card.path)) or '')[:EXCERPT_CHARS]}"


def _summary(catalogue: Catalogue, survey: Survey) -> str:
    changes = ", ".join(f"{len(paths):,} {change}" for change, paths in survey.changes.items())
    lines = [f"The store holds {counted(len(catalogue.cards), 'file')}: {changes}, {survey.rechecked:,} checked again."]
    lines += [f"{change.capitalize()}: {_some(paths)}" for change, paths in survey.changes.items() if paths]
    lines += [f"Duplicates: {_some([card.path for card in cards])}" for cards in catalogue.duplicates()[:5]]
    lines += [f"Left for the next run: {counted(survey.postponed, 'file')}."] * bool(survey.postponed)
    lines += [f"The catalogue takes {MAX_WALKED:,} files, and no more."] * (len(catalogue.cards) >= MAX_WALKED)
    return "\n".join(lines)


def _page(catalogue: Catalogue, corrupt: list[str]) -> str:
    cards = sorted(catalogue.cards.values(), key=lambda card: (-card.modified_ns, card.path))
    rows = ([card.path, card.size, card.sha256, card.about] for card in cards[:MOST_LISTED])
    twins = (
        f"{inert(_some([card.path for card in same]), 1000)} ({same[0].size:,} bytes each)"
        for same in catalogue.duplicates()
    )
    return markdown.page(
        "Catalogue of the store",
        f"{counted(len(cards), 'file')}, {sum(card.size for card in cards):,} bytes. `hashes/` lists them all.",
        markdown.section("Silent corruption", markdown.bullets(map(inert, corrupt))),
        markdown.section("Duplicates", markdown.bullets(twins)),
        markdown.section("Newest files", markdown.table(["File", "Bytes", "SHA-256", "The model's description"], rows)),
    )


def _some(paths: list[str], most: int = 5) -> str:
    return ", ".join(paths[:most]) + f" and {len(paths) - most:,} more" * (len(paths) > most)


def _fitting(paths: list[str]) -> list[str]:
    sizes = itertools.accumulate(len(to_json(path).encode()) + 1 for path in paths)
    return [path for path, size in zip(paths, sizes, strict=True) if size <= SIGNAL_LIST_BYTES]
