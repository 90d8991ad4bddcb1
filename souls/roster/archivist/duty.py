"""Keeps a hashed catalogue of the store, and reports changes, duplicates and silent corruption."""

import itertools
from pathlib import PurePath

from souls.roster import markdown
from souls.roster.archivist.catalogue import Catalogue, Entry
from souls.roster.archivist.survey import Survey
from souls.roster.habits import MAX_PAGE_BYTES, MAX_WALKED, PLAINLY, may_use, read, write
from souls.roster.markdown import counted, inert
from souls.work import Work
from zoolib.text import one_line, some, to_json

PAGE = "wiki/archive/catalogue.md"
MOST_LISTED = 500
MOST_DESCRIBED = 20
EXCERPT_CHARS = 600
SIGNAL_LIST_BYTES = 16_000
DESCRIBE = "Say what each of these files is, on one line for each, in the form `path: description`."
_TEXT = set(".md .txt .csv .tsv .json .toml .yaml .yml .xml .html .log .py .sh .rst .ini .org .tex".split()) | {""}


def run(work: Work) -> str:
    catalogue = Catalogue(work)
    survey = Survey(work, catalogue.entries)
    survey.take()
    if any(survey.changes.values()) and may_use(work, "signal_send"):  # Before saving, so that a crash cannot lose it.
        counts = {change: len(paths) for change, paths in survey.changes.items()}
        work.send(
            "store_update", **{change: _fitting(paths) for change, paths in survey.changes.items()}, counts=counts
        )
    described = _describe(work, catalogue.entries, survey.changes["added"])
    catalogue.save()
    corrupt = [entry.path for entry in catalogue.entries.values() if entry.corrupt]
    if corrupt:
        fix = "Restore it from a backup, or touch it to accept it."
        work.alert(
            "corruption", f"Silent corruption in {some(corrupt)}: other content under the same size and date. {fix}"
        )
    if survey.unreadable:
        work.alert("unreadable", f"{some(survey.unreadable)} cannot be read. Check its name, owner, mode and disk.")
    summary = _summary(catalogue, survey)
    work.summary = summary.partition("\n")[0]
    if (text := _page(catalogue, corrupt)) != read(work, PAGE):
        write(work, PAGE, text)
    return "\n".join([summary, *work.alerts.values(), described]).strip()


def _describe(work: Work, entries: dict[str, Entry], added: list[str]) -> str:
    """Have the model describe the newest files, in one call. If that fails, they wait for the next run."""
    waiting = dict.fromkeys([*work.memory.get("undescribed", []), *added])
    paths = work.memory["undescribed"] = [path for path in waiting if path in entries][-MOST_DESCRIBED:]
    if not paths or work.request.get("first"):
        return ""
    material = "\n\n".join(_sample(work, entries[path]) for path in paths) if work.has_model else ""
    answer = work.think(f"{DESCRIBE} {PLAINLY}", material, source="files in the store")
    if not answer:
        return ""
    lines = [line.strip("-* ").replace("`", "") for line in answer.split("\n")]
    for path in paths:
        said = (line.removeprefix(f"{path}:") for line in lines if line.startswith(f"{path}:"))
        entries[path].about = one_line(next(said, answer if len(paths) == 1 else ""))
    work.memory["undescribed"] = []
    return answer


def _sample(work: Work, entry: Entry) -> str:
    is_text = PurePath(entry.path).suffix.lower() in _TEXT and entry.size <= MAX_PAGE_BYTES
    return f"{entry.path} ({entry.size:,} bytes)\n{((is_text and read(work, entry.path)) or '')[:EXCERPT_CHARS]}"


def _summary(catalogue: Catalogue, survey: Survey) -> str:
    changes = ", ".join(f"{len(paths):,} {change}" for change, paths in survey.changes.items())
    lines = [
        f"The store holds {counted(len(catalogue.entries), 'file')}: {changes}, {survey.rechecked:,} checked again."
    ]
    lines += [f"{change.capitalize()}: {some(paths)}" for change, paths in survey.changes.items() if paths]
    lines += [f"Duplicates: {some([entry.path for entry in entries])}" for entries in catalogue.duplicates()[:5]]
    if survey.postponed:
        lines.append(f"Left for the next run: {counted(survey.postponed, 'file')}.")
    if len(catalogue.entries) >= MAX_WALKED:
        lines.append(f"The catalogue takes {MAX_WALKED:,} files, and no more.")
    return "\n".join(lines)


def _page(catalogue: Catalogue, corrupt: list[str]) -> str:
    entries = sorted(catalogue.entries.values(), key=lambda entry: (-entry.modified_ns, entry.path))
    rows = ([entry.path, entry.size, entry.sha256, entry.about] for entry in entries[:MOST_LISTED])
    twins = (
        f"{inert(some([entry.path for entry in same]), 1000)} ({same[0].size:,} bytes each)"
        for same in catalogue.duplicates()
    )
    return markdown.page(
        "Catalogue of the store",
        f"{counted(len(entries), 'file')}, {sum(entry.size for entry in entries):,} bytes. `hashes/` lists them all.",
        markdown.section("Silent corruption", markdown.bullets(map(inert, corrupt))),
        markdown.section("Duplicates", markdown.bullets(twins)),
        markdown.section("Newest files", markdown.table(["File", "Bytes", "SHA-256", "The model's description"], rows)),
    )


def _fitting(paths: list[str]) -> list[str]:
    sizes = itertools.accumulate(len(to_json(path).encode()) + 1 for path in paths)
    return [path for path, size in zip(paths, sizes, strict=True) if size <= SIGNAL_LIST_BYTES]
