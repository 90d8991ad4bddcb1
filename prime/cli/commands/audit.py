"""Reading and verifying the audit log, and listing the bridges."""

from dataclasses import asdict

import click

from bridges.host.authority import AuditEntry
from bridges.host.paths import Home
from prime.cli.decorators import command, json_option
from prime.cli.home import database, roots_of, soul_named
from prime.cli.output import Word, clock_time, show, show_json, show_list, table

_EVENTS = ("call", "denied", "failed", "waiting", "approved", "withdrawn", "edited", "granted", "revoked", "expired")


@command("zoo audit", "zoo audit querant --event denied", "zoo audit --verify")
@click.argument("soul", required=False)
@click.option("--event", type=click.Choice(_EVENTS), help="Only entries of this kind.")
@click.option("-n", "--limit", type=click.IntRange(1, 10**9), help="How many of the latest.  [default: 50; JSON: 1000]")
@click.option("--verify", is_flag=True, help="Check the whole log against its chain and its signed checkpoint.")
@json_option
def audit(home: Home, soul: str | None, event: str | None, limit: int | None, verify: bool, as_json: bool) -> int:
    """Show every use, denial, grant and revocation, oldest first."""
    from bridges.authority.audit import Audit
    from zoolib.clock import Clock

    if verify:
        return _verify(home, as_json)
    is_soul = soul and not {":", "@"} & set(soul) and soul not in ("local", "operator", "prime")
    holder = soul_named(home, soul) if soul and is_soul else soul
    entries = Audit(database(home), Clock()).recent(holder, limit or (1000 if as_json else 50), event)
    show_list(entries, as_json, [">ID", "TIME", "WHO", "EVENT", "CAP", "DETAIL"], _cells, "Nothing is recorded.")
    return 0


@command("zoo bridges")
@json_option
def bridges(home: Home, as_json: bool) -> None:
    """List the bridges that are built. Polarity: +1 the agent acts, 0 it observes, -1 it is limited."""
    from bridges.manuals.catalog import BRIDGES

    if as_json:
        for bridge in BRIDGES:
            show_json(asdict(bridge))
        return
    rows = ([b.number, b.name, b.shape, f"{b.polarity:+}" if b.polarity else "0", b.idea] for b in BRIDGES)
    click.echo("\n".join(table([">#", "NAME", "SHAPE", ">POLARITY", "IDEA"], rows)))


def _cells(entry: AuditEntry) -> list[object]:
    detail = f"{entry['method']} {entry['detail']}".strip()
    return [entry["id"], clock_time(entry["at"]), entry["soul"], Word(entry["event"]), entry["cap"], detail]


def _verify(home: Home, as_json: bool) -> int:
    from bridges.authority.audit import Audit
    from bridges.authority.checkpoints import Checkpoints
    from prime.home.setup import prime_key
    from zoolib.clock import Clock

    roots = roots_of(home)
    verdict = Checkpoints(Audit(database(home), Clock()), roots.private, prime_key(roots)).verify()
    if as_json:
        show_json(verdict)
    elif verdict["ok"]:
        show(f"The audit log is intact: {verdict['entries']:,} entries, signed up to entry {verdict['signed']}.")
        show(f"Its last hash is {verdict['head'] or 'none'}.")
    else:
        show(f"The audit log is damaged: {verdict['fault']}.")
    return int(not verdict["ok"])
