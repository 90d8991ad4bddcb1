"""Installing the Zoo as a service."""

import os
import pwd
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bridges.host.paths import DEFAULT_HOME, Home
from prime.cli.decorators import command, group, options
from prime.cli.home import settings_of
from prime.cli.output import say, show
from prime.home.machine import as_root, is_qube, qube_name, this_command
from zoolib.errors import UsageError

if TYPE_CHECKING:
    from prime.deploy.plan import File
    from prime.deploy.systemd import Install

deploy = group("deploy", "Start the Zoo at boot.", "zoo deploy qubes --dry-run", "zoo deploy systemd")
_FOLDER = click.Path(file_okay=False, path_type=Path, resolve_path=True)
_file_options = options(
    click.option("--dry-run", is_flag=True, help="Print the files, and change nothing."),
    click.option("--root", type=_FOLDER, metavar="DIR", default="/", help="Write beneath DIR, and nowhere else."),
    click.option("--undo", is_flag=True, help="Remove what was installed. The home stays."),
)
_common_options = options(
    click.option("--user", metavar="NAME", help="The ordinary user who runs the Zoo."), _file_options
)


@command(
    "zoo deploy qubes --dry-run", "sudo ~/.local/bin/zoo deploy qubes --viewer personal", under=deploy, any_user=True
)
@click.option("--qube", metavar="NAME", help="This qube's name in dom0.  [default: its host name]")
@click.option("--peer", "peers", multiple=True, metavar="QUBE", help="May link to this Zoo, besides its paired peers.")
@click.option("--viewer", "viewers", multiple=True, metavar="QUBE", help="May reach the dashboard.")
@click.option("--allow", multiple=True, metavar="HOST[:PORT]", help="Open the firewall to this host too.")
@_common_options
def qubes(
    home: Home,
    qube: str | None,
    peers: tuple[str, ...],
    viewers: tuple[str, ...],
    allow: tuple[str, ...],
    user: str | None,
    dry_run: bool,
    root: Path,
    undo: bool,
) -> None:
    """Install the boot script, unit and qrexec service, and write the files for dom0. Give all options each time."""
    from prime.deploy import needs
    from prime.deploy import qubes as plan
    from prime.deploy.firewall import Firewall

    on_qubes = is_qube()
    if root == Path("/") and not (on_qubes or dry_run):
        raise UsageError("this machine is no qube; use `zoo deploy systemd`, or try it with --dry-run or --root DIR")
    install = _install(
        home, user or os.environ.get("SUDO_USER") or "user", must_exist=root == Path("/") and not dry_run
    )
    name = qube or (qube_name() if on_qubes else "zoo")
    if undo:
        _apply(plan.files(install, plan.Qube(name), Firewall()), root, dry_run, undo)
        say(f"Then stop it with `zoo down`. In dom0, run `qvm-service --unset {name} zoo` and")
        say(f"`qvm-firewall {name} reset`, and remove /etc/qubes/policy.d/30-zoo-{name}.policy.")
        return
    if "SUDO_USER" in os.environ or install.home.is_relative_to(install.user_home):
        os.environ["HOME"] = str(install.user_home)  # A `~` in the settings is that user's.
    if not Home(install.home).settings_file.exists():
        lack = f"there is no Zoo in {install.home} to derive the firewall from"
        if root == Path("/"):
            raise UsageError(f"{lack}; run `zoo init --qubes` first, or name its home with --home")
        say(f"The rules are those of the default settings, since {lack}.")  # Salt's states are written before a Zoo is.
    found = needs.of(Home(install.home), settings_of(Home(install.home)))
    for entry in allow:
        found.firewall.allow_grant(_one_host(entry), "--allow")
    described = plan.Qube(name, [*found.peers, *peers], viewers, found.dashboard_port)
    _apply(plan.files(install, described, found.firewall), root, dry_run, undo)
    for text in found.firewall.closed:
        say(f"The firewall leaves closed: {text}. Add hosts with --allow.")
    say(f"Next, in dom0: `qvm-service {name} zoo on`, and read, then use, the files in {plan.DOM0}.")
    say("The Zoo starts at the next boot. docs/qubes.md has each step.")
    _warn_of_namespaces()


@command("zoo deploy systemd", "sudo zoo deploy systemd --user alice", under=deploy, any_user=True)
@_common_options
def systemd(home: Home, user: str | None, dry_run: bool, root: Path, undo: bool) -> None:
    """Install a unit: your own, or with --user or under sudo a system one. Harmless to repeat."""
    from prime.deploy import systemd as plan

    user = user or (os.environ.get("SUDO_USER") if os.geteuid() == 0 else None)
    if user:
        install = _install(home, user, must_exist=root == Path("/") and not (dry_run or undo))
        files = plan.for_system(install)
        systemctl = "sudo systemctl" if "SUDO_USER" in os.environ or os.geteuid() else "systemctl"
    else:
        install = plan.Install(pwd.getpwuid(os.geteuid()).pw_name, Path.home(), home.root, this_command())
        files, systemctl = plan.for_user(install), "systemctl --user"
    _apply(files, root, dry_run, undo)
    if undo:
        say(f"Then run:\n  {systemctl} stop zoo\n  {systemctl} disable zoo\n  {systemctl} daemon-reload")
        return
    linger = "" if user else f"\n  loginctl enable-linger {install.user}  # So that it runs without a login."
    say(f"Next:\n  {systemctl} daemon-reload\n  {systemctl} enable --now zoo{linger}")
    _warn_of_namespaces()


@command("sudo ~/.local/bin/zoo deploy apparmor", under=deploy, any_user=True)
@_file_options
def apparmor(home: Home, dry_run: bool, root: Path, undo: bool) -> None:
    """Install the profile that Ubuntu asks of a program which makes sandboxes. Harmless to repeat."""
    from prime.deploy.systemd import apparmor_profile

    profile = apparmor_profile(this_command())
    _apply([profile], root, dry_run, undo)
    if undo:
        say("It stays in force until the next boot.")
        return
    lasting = "A qube forgets it, so copy it into the template" if is_qube() else "It is loaded at each boot"
    say(f"{lasting}. To load it now, run {as_root('apparmor_parser', '-r', str(profile.path))}.")


def _one_host(written: str) -> str:
    from bridges.host.hosts import address_of, parse_entry

    with suppress(ValueError):
        if "*" not in written:
            return written if address_of(written) else str(parse_entry(written))
    raise UsageError(f"--allow: {written[:80]!r} is not one host; write it like example.org or 192.0.2.1:22")


def _warn_of_namespaces() -> None:
    """Say now what would keep the unit from starting. A trial would not show it, since root is spared."""
    from prime.home import remedies

    lacks_profile = remedies.needs_apparmor_profile() and not Path("/etc/apparmor.d/zoo").exists()
    if lacks_profile or remedies.switches_off():
        say(f"As it is, this machine cannot sandbox the souls. {remedies.for_namespaces()}")


def _install(home: Home, user: str, must_exist: bool) -> "Install":
    """Say which Zoo the unit runs, and as whom.

    Under sudo, the default home is that of the user who will run the Zoo, not root's.
    """
    from prime.deploy.systemd import Install

    try:
        account = pwd.getpwnam(user)
    except KeyError:
        if must_exist:
            raise UsageError(f"there is no user {user[:40]!r}; name one with --user") from None
        user_home = Path("/home", user)
    else:
        if account.pw_uid == 0:
            raise UsageError("the Zoo should not run as root; name an ordinary user with --user")
        user_home = Path(account.pw_dir)
    is_default = home == Home.at(DEFAULT_HOME) and os.geteuid() == 0 and not home.settings_file.exists()
    return Install(user, user_home, user_home / home.root.name if is_default else home.root, this_command())


def _apply(files: Sequence["File"], root: Path, dry_run: bool, undo: bool) -> None:
    from prime.deploy import plan

    steps = (plan.to_undo if undo else plan.to_install)(files, root)
    for step in steps:
        if dry_run:
            show(f"Would {step.action} {step.place}")
            if step.action == "write":
                show("".join(f"    {line}".rstrip() + "\n" for line in step.file.text.splitlines()))
        else:
            plan.perform(step, root)
            show(f"{ {'write': 'Wrote', 'keep': 'Unchanged:', 'remove': 'Removed'}[step.action] } {step.place}")
    if not steps:
        show("Nothing is installed.")
