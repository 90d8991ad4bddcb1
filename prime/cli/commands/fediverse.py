"""Souls as actors of the fediverse."""

import re

import click

from bridges.activitypub.api import ActorOverview, FediverseApi
from bridges.host.paths import Home
from prime.cli.decorators import command, group, json_option
from prime.cli.home import settings_of
from prime.cli.output import say, show, show_list
from prime.control.client import call
from zoolib.errors import UsageError

fediverse = group("fediverse", "Put souls on the fediverse, by ActivityPub.", "zoo fediverse status")


@command(
    "zoo fediverse add herald --url https://zoo.example.org",
    "zoo fediverse add sage --asker https://social.example/users/me",
    under=fediverse,
)
@click.argument("soul")
@click.option("--url", metavar="URL", help="The public address of this Zoo. Needed the first time.")
@click.option("--summary", metavar="TEXT", help="For its public profile.")
@click.option("--asker", "askers", multiple=True, metavar="ACTOR", help="Who may ask it, as @name@host or an id.")
@click.option("--reader", "readers", multiple=True, metavar="ACTOR", help="One who may read its trajectories.")
def add(
    home: Home, soul: str, url: str | None, summary: str | None, askers: tuple[str, ...], readers: tuple[str, ...]
) -> None:
    """Make a soul an actor, and grant it `activitypub`. Its name, model and tools become public."""

    from prime.cli.commands.config import change_settings

    settings = settings_of(home)
    soul, before = settings.soul_named(soul), settings.activitypub
    if not (url or before.url):
        raise UsageError("say where the world reaches this Zoo, with --url https://zoo.example.org")
    if url and before.actors and url.rstrip("/").lower() != before.url:
        raise UsageError(
            f"all actors share one address, {before.url}, so leave out --url. "
            "`zoo config set activitypub.url URL` moves them, which loses their followers"
        )
    old = before.actor(soul)
    actor = {
        "summary": old.summary if summary is None else summary,
        "askers": list(dict.fromkeys([*old.askers, *map(_account, askers)])),
        "readers": list(dict.fromkeys([*old.readers, *map(_account, readers)])),
    }
    changes: dict[tuple[str, ...], object] = {
        ("activitypub", "actors", soul, key): value for key, value in actor.items()
    }
    change_settings(
        home, {("activitypub", "url"): url or before.url, ("souls", soul, "caps", "activitypub"): True, **changes}
    )
    after = settings_of(home).activitypub
    show(f"@{soul}@{after.url.partition('://')[2]}")
    say(f"Your web server must pass {after.url} on to {after.listen}.")


@command("zoo fediverse remove herald", under=fediverse)
@click.argument("soul")
def remove(home: Home, soul: str) -> None:
    """Stop serving an actor. Its key, posts and followers are kept, should you add it again."""
    from prime.cli.commands.config import change_settings

    settings = settings_of(home)
    if (soul := soul.lower().removeprefix("@").partition("@")[0]) not in settings.activitypub.actors:
        raise UsageError(f"{soul[:40]} is no actor; `zoo fediverse status` lists them")
    changes: dict[tuple[str, ...], object] = {("activitypub", "actors", soul): None}
    if soul in settings.souls:
        changes["souls", soul, "caps", "activitypub"] = False
    change_settings(home, changes)
    show(f"{soul} is no longer an actor.")


@command("zoo fediverse status", under=fediverse)
@json_option
def status(home: Home, as_json: bool) -> None:
    """List the actors, their followers, and the deliveries that wait."""
    headings = ["ACTOR", ">FOLLOWERS", ">POSTS", ">WAITING", "PROBLEM"]
    show_list(
        call(home, FediverseApi.fediverse_actors),
        as_json,
        headings,
        _cells,
        "No soul is an actor; see `zoo fediverse add`.",
    )


@command("zoo fediverse delete https://zoo.example.org/object/5f0c…", under=fediverse)
@click.argument("id")
def delete(home: Home, id: str) -> None:
    """Take a post down, and ask the servers of its followers to do the same."""
    call(home, FediverseApi.fediverse_delete, id=id)
    show("Deleted here. Other servers are being asked to delete their copies.")


def _account(written: str) -> str:
    """Give the handle for the address of a profile page, which on Mastodon is no actor's id."""
    page = re.fullmatch(r"https?://([^/]+)/@([^/@?#]+)(?:@([^/?#]+))?/?", written)
    return f"@{page[2]}@{page[3] or page[1]}" if page else written


def _cells(actor: ActorOverview) -> list[object]:
    return [actor["handle"], len(actor["followers"]), actor["posts"], actor["waiting"], actor["error"]]
