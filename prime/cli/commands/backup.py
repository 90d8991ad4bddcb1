"""Backing up and restoring."""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bridges.host.paths import Home
from prime.cli.decorators import command, json_option
from prime.cli.home import roots_of, settings_of
from prime.cli.output import say, show, show_json
from prime.cli.stdin import read_secret
from prime.control.api import BackupApi
from prime.control.client import Client
from prime.home.locks import supervisor_pid
from prime.settings.paths import read_settings
from zoolib.errors import UsageError, ZooError

if TYPE_CHECKING:
    from prime.backup.age import Lock, Opener
    from prime.backup.report import Kind
    from prime.backup.take import Outcome

_passphrase_option = click.option("--passphrase-stdin", is_flag=True, help="Read the passphrase from standard input.")


@command("zoo backup --to zoo.age", "zoo backup --to /mnt/usb -r age1…", "zoo backup --git git@host:zoo-backup.git")
@click.option("--to", metavar="FILE", help="The archive. In a folder it gets a dated name, and old ones are pruned.")
@click.option("--git", "remote", metavar="REMOTE", help="Mirror into this git repository.")
@click.option("--recipient", "-r", "recipients", multiple=True, metavar="KEY", help="An age or SSH public key.")
@_passphrase_option
@click.option("--store", is_flag=True, help="Hold all of shared-rw/store, however large.")
@click.option("--reference", is_flag=True, help="Hold all of shared-ro, however large.")
@click.option("--scheduled", type=click.Choice(["file", "git"]), hidden=True)
@json_option
def backup(
    home: Home,
    to: str | None,
    remote: str | None,
    recipients: tuple[str, ...],
    passphrase_stdin: bool,
    store: bool,
    reference: bool,
    scheduled: str | None,
    as_json: bool,
) -> None:
    """Take an encrypted, verified backup, while the Zoo runs or not. Alone, it goes where [backup] says."""
    from prime.backup.take import Backups
    from prime.sandbox import linux

    if not read_settings(home):
        raise UsageError(f"there is no Zoo in {home.root} to back up; name its home with --home DIR")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that a half-written archive is removed.
    if scheduled:  # Or it would outlive a Prime that is killed.
        linux.prctl(linux.SET_DEATH_SIGNAL, signal.SIGTERM)
    settings = settings_of(home)
    rules, backups = settings.backup, Backups(home, settings, store=store, reference=reference)
    configured = not (to or remote)
    wants_file = bool(to or (configured and rules.folder and scheduled != "git"))
    remote = _remote(remote, Path.cwd()) or (
        _remote(rules.git, home.root) if configured and scheduled != "file" else ""
    )
    if not (wants_file or remote):
        raise UsageError("say where the backup goes: --to FILE or --git REMOTE, or set backup.folder or backup.git")
    lock = _lock(passphrase_stdin, recipients, tuple(rules.recipients), wants_file or not backups.has_mirror_key())
    jobs: dict[Kind, Callable[[], Outcome]] = {}
    if wants_file and lock:
        target = Path(to).expanduser().resolve() if to else backups.configured_folder()
        is_folder = not to or to.endswith("/") or target.is_dir()
        jobs["file"] = partial(backups.to_folder if is_folder else backups.to_file, target, lock)
    if remote:
        jobs["git"] = partial(backups.to_git, remote, lock)
    failures = []
    is_elsewhere = {
        "file": bool(to and rules.folder),
        "git": bool(rules.git) and remote != _remote(rules.git, home.root),
    }
    for kind, job in jobs.items():
        # A backup to another place says nothing of the scheduled one, so it must not raise or clear its alert.
        alerts = not is_elsewhere[kind]
        if error := _attempt(home, kind, job, stamps=configured, alerts=alerts, as_json=as_json):
            failures.append(error)
    if failures:
        raise ZooError("; ".join(map(str, failures))) if len(failures) > 1 else failures[0]


@command("zoo --home ~/.zoo restore zoo.age", "zoo restore git@host:zoo-backup.git --identity key.txt")
@click.argument("source", metavar="FILE_OR_REMOTE")
@click.option("--identity", "-i", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="A private key.")
@_passphrase_option
@click.option("--commit", metavar="REV", help="From a repository, this commit and not the latest.")
@click.option("--keep-paths", is_flag=True, help="Put the folders where the backup's [paths] says, not in the home.")
@click.option("--missing", is_flag=True, help="Put back only the settings, keys or database that this home has lost.")
def restore(
    home: Home,
    source: str,
    identity: Path | None,
    passphrase_stdin: bool,
    commit: str | None,
    keep_paths: bool,
    missing: bool,
) -> None:
    """Make an empty home into the Zoo that a backup holds. It starts paused."""
    from prime.backup import archive, mirror
    from prime.backup import restore as restoring
    from prime.backup.contents import DATABASE, TOOLS
    from prime.backup.mend import mend
    from prime.home.losses import require_whole

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    opener = partial(_opener, identity, passphrase_stdin)
    if Path(source).is_file():
        if commit:
            raise UsageError("--commit is for a repository, and this is a file")
        items = partial(archive.read_file, Path(source), opener)
    elif Path(source).is_dir() and (latest := archive.latest_in(Path(source))):
        raise UsageError(f"{source} is a folder of backups; name one of them, such as the latest, {latest}")
    elif ":" in source or Path(source).is_dir():
        items = partial(mirror.read, _remote(source, Path.cwd()), commit, opener)
    else:
        raise UsageError(f"{source} does not exist; name a backup file or a git remote")
    if missing:
        names = mend(home, items)
        show(f"Put back {', '.join(names)}." if names else "The backup holds nothing vital that this home lacks.")
        require_whole(roots_of(home))
        if DATABASE in names:
            show("It is paused, and knows nothing since the backup. Run `zoo up`, check `zoo caps`, then `zoo resume`.")
        return
    restored = restoring.restore(home, items, keep_paths=keep_paths)
    show(f"Restored {restored.files} files into {home.root}.")
    if restored.left_out is None:
        say("This backup does not list what it left out. It holds shared-rw/store and shared-ro only if asked to.")
    _name_left_out(restored.left_out or {})
    for key, place in restored.old_paths.items():
        say(f"paths.{key} is {place}." if keep_paths else f"paths.{key} was {place}, and now lies in the home.")
    if (home.root / TOOLS).is_dir():
        say(f"Your tool configs wait in {home.root / TOOLS}; move them into place.")
    require_whole(roots_of(home))
    show("It is paused. Run `zoo up`; then, once the original can no longer run, `zoo resume`.")


def _attempt(
    home: Home, kind: "Kind", job: Callable[[], "Outcome"], *, stamps: bool, alerts: bool, as_json: bool
) -> ZooError | None:
    from prime.backup import report

    try:
        outcome = job()
    except UsageError as error:
        return error
    except ZooError as error:
        if alerts:
            _report(home, kind, str(error))
        return error
    if stamps:
        report.stamp_success(home, kind)
    if alerts:
        _report(home, kind, None, outcome.warnings)
    _show(outcome, as_json)
    return None


def _report(home: Home, kind: "Kind", error: str | None, warnings: dict[str, str] | None = None) -> None:
    from prime.backup.report import alert_while_down

    if not supervisor_pid(home):
        alert_while_down(roots_of(home).database, kind, error, warnings)
        return
    with suppress(ZooError):
        Client(home, timeout=10).call(BackupApi.backup_ended, kind=kind, error=error, warnings=warnings)


def _show(outcome: "Outcome", as_json: bool) -> None:
    if as_json:
        show_json(asdict(outcome))
        return
    _name_left_out(outcome.left_out)
    for warning in outcome.warnings.values():
        say(warning)
    if outcome.changed:
        show(f"Backed up and verified {outcome.files} files ({outcome.bytes / 1e6:.1f} MB) to {outcome.to}.")
    else:
        show(f"Nothing has changed since the last backup to {outcome.to}.")
    if outcome.pruned:
        show(f"Pruned {', '.join(outcome.pruned)}.")


def _name_left_out(left_out: dict[str, str]) -> None:
    from prime.backup.contents import NEVER_HELD

    for name, why in left_out.items():
        say(f"Left out {name}: {why}")
    say(NEVER_HELD)


def _remote(given: str | None, base: Path) -> str:
    """Check a git remote, and make a path absolute, since git runs in a clone of ours."""
    from prime.settings.backup import check_remote

    try:
        remote = check_remote(given or "")
    except ValueError as error:
        raise UsageError(str(error)) from None
    return remote if not remote or ":" in remote.split("/")[0] else str(base / os.path.expanduser(remote))


def _lock(from_stdin: bool, given: tuple[str, ...], configured: tuple[str, ...], needed: bool) -> "Lock | None":
    from identities.age import parse_recipient
    from prime.backup.age import Lock

    if from_stdin and given:
        raise UsageError("age takes a passphrase or recipients, not both; leave one out")
    if from_stdin and not sys.stdin.isatty():
        return Lock(read_secret("Passphrase"))
    if not from_stdin and (recipients := given or configured):
        try:
            list(map(parse_recipient, recipients))
        except ValueError as error:
            raise UsageError(f"--recipient: {error}") from None
        return Lock(recipients=recipients)
    if not (needed or from_stdin):
        return None
    if not sys.stdin.isatty():
        raise UsageError("nothing locks this backup; set backup.recipients, or give --recipient or --passphrase-stdin")
    return Lock(str(click.prompt("Passphrase", hide_input=True, confirmation_prompt=True, err=True)).strip())


def _opener(identity: Path | None, from_stdin: bool, by_passphrase: bool) -> "Opener":
    from prime.backup.age import Opener, parse_identities
    from prime.settings.paths import read

    if identity:
        return Opener(identities=parse_identities(read(identity)))
    if by_passphrase and not (from_stdin or sys.stdin.isatty()):
        raise UsageError("this backup is locked with a passphrase; pipe it in, with --passphrase-stdin")
    return Opener(read_secret("Passphrase") if by_passphrase else None)
