"""Draws who holds what and who signals whom, and says what has changed since the last map."""

from collections import Counter
from collections.abc import Iterator

from bridges.fleet.api import (
    Holder,
)
from bridges.fleet.capability import FleetFacts
from souls.roster import markdown
from souls.roster.cartographer.mermaid import Edge, flowchart
from souls.roster.habits import judge, read, use, write
from souls.roster.markdown import counted, inert
from souls.work import Work
from zoolib.text import one_line

MAP, SURVEY = "wiki/maps/fleet.md", "wiki/maps/lines.txt"
DAYS = 7
MOST_CHANGES = 60
DESCRIBE = (
    "These lines have come or gone in the map of the fleet. Say in one paragraph what changed, and why it matters."
)


def run(work: Work) -> str:
    grants = [edge for holder in use(work, FleetFacts.fleet_grants) for edge in _grants(holder)]
    traffic = _traffic(work)
    lines = {f"{edge.source} {edge.label} {edge.target}" for edge in grants}
    lines = {one_line(line) for line in lines | {f"{a} signals {b}" for a, b in traffic if work.name not in (a, b)}}
    before = set((read(work, SURVEY) or "").splitlines())
    news = [*(f"gone: {line}" for line in sorted(before - lines)), *(f"new: {line}" for line in sorted(lines - before))]
    if news:
        work.summary = f"{counted(len(news), 'change')} in the map." if before else "Drew the first map."
    if news and before:
        work.memory["changes"] = {"on": f"{work.now:%Y-%m-%d}", "lines": news[:MOST_CHANGES], "count": len(news)}
    changes = work.memory.get("changes", {"on": "", "lines": [], "count": 0})
    description = judge(work, changes["lines"], DESCRIBE, "\n".join(changes["lines"]))
    signals = (Edge(source, f"{count:,}", target) for (source, target), count in traffic.most_common())
    text = markdown.page(
        "Map of the fleet",
        f"Drawn on {work.now:%Y-%m-%d} from the grants in force and the signals of {DAYS} days.",
        markdown.section("Who holds what", _holdings([edge for edge in grants if edge.to_thing])),
        markdown.section("Who may ask whom", flowchart(edge for edge in grants if not edge.to_thing)),
        markdown.section("Traffic", flowchart(signals)),
        markdown.section("What changed", markdown.quoted(description)),
        markdown.section(
            f"{counted(changes['count'], 'change')} on {changes['on']}", markdown.bullets(map(inert, changes["lines"]))
        ),
    )
    write(work, MAP, text)
    if news:
        write(work, SURVEY, "".join(f"{line}\n" for line in sorted(lines)))
    drew = f"Drew {counted(len(grants), 'grant')} and {counted(len(traffic), 'route')} in {MAP}."
    said = (news[:20] or ["Nothing has changed."]) if before else ["This is the first map."]
    return "\n".join([drew, *said, description]).strip()


def _holdings(edges: list[Edge]) -> str:
    """Draw who holds what. What every soul holds is said once, in words."""
    souls, counts = {edge.source for edge in edges}, Counter((edge.label, edge.target) for edge in set(edges))
    common = sorted(grant for grant, count in counts.items() if count == len(souls) > 1)
    said = ", ".join(inert(f"{label} {target}") for label, target in common)
    drawn = flowchart(edge for edge in edges if (edge.label, edge.target) not in common)
    return f"Every soul {said}.\n\n{drawn}" if common else drawn


def _grants(holder: Holder) -> Iterator[Edge]:
    """Yield an edge for each grant. An unknown capability is drawn by its name, with whatever its scope lists."""
    soul = holder["soul"]
    for cap, scope in holder["caps"].items():
        asks = any(name == cap or cap in name.split("_") for name in holder["approve"])
        suffix = ", on approval" if asks else ""
        if cap == "ask":
            yield from (Edge(soul, f"may ask{suffix}", "every soul" if name == "*" else name) for name in scope)
        elif cap == "files":
            verbs = {"ro": "reads", "rw": "writes"}
            yield from (Edge(soul, verbs[mode] + suffix, folder, True) for folder, mode in scope.items())
        elif isinstance(scope, list | dict):
            yield from (Edge(soul, f"holds{suffix}", f"{cap} {item}", True) for item in scope)
        else:
            yield Edge(soul, f"holds{suffix}", cap, True)


def _traffic(work: Work) -> Counter[tuple[str, str]]:
    """Count the signals on each route, less the reports and responses that follow from every request."""
    counts: Counter[tuple[str, str]] = Counter()
    for row in use(work, FleetFacts.fleet_traffic, days=DAYS):
        if row["signal"] not in ("heartbeat", "task_complete", "response"):
            counts[row["from"], row["to"]] += row["count"]
    return counts
