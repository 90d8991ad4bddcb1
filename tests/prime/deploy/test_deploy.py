import os
import shutil
import subprocess
from pathlib import Path

import jinja2
import pytest
import yaml
from click.testing import CliRunner

from identities.keys import Key
from prime.cli.commands.deploy import deploy
from prime.deploy import plan, qubes, systemd
from prime.deploy.firewall import Firewall
from prime.home import machine
from tests.support.backups import tree, write
from tests.support.zoo import Zoo
from zoolib.errors import UsageError

AWKWARD = 'it\'s a 100% "home" $HOME @QUBE@'


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deploy")
    zoo = Zoo(folder, AWKWARD).configure(
        {
            "model.url": "https://api.example.org/v1",
            "nostr.relays": ["wss://relay.example.org"],
            "souls.querant.caps.web": ["example.org:8443", "*.example.net"],
            "souls.forger.caps.network": ["POST git.example.org:8443/me/*"],
            "mcp.servers.notes": {"command": ["notes"], "network": ["notes.example.org:443"]},
            "dashboard.port": 7420,
            "peers.attic": {"npub": Key.generate().npub, "qube": "zoo-c"},
        }
    )
    write(zoo.home.root / "hooks/tell.yaml", "events: [alert]\nurl: https://hooks.example.org/in\n")
    zoo.cli("grant", "sage", "web", "192.0.2.1:81", "--for", "1h")
    zoo.cli("grant", "sage", "network", "192.0.2.1:81, PUT 192.0.2.1:82/a", "--for", "1h")
    zoo.cli(
        "deploy",
        "qubes",
        "--root",
        folder / "qube",
        "--qube",
        "zoo-a",
        "--peer",
        "zoo-b",
        "--viewer",
        "personal",
        "--allow",
        "192.0.2.2:22",
    )
    return folder / "qube"


def recorded(tmp_path, script, *programs):
    """Run a script with programs that only write down how they were called."""
    for program in programs:
        write(tmp_path / "bin" / program, f'#!/bin/sh\necho {program} "$@"\n', 0o755)
    return subprocess.check_output([script], env={"PATH": str(tmp_path / "bin")}, text=True).splitlines()


@needs("shellcheck")
def test_shellcheck_passes_every_script(deployed):
    scripts = [path for path in deployed.rglob("*") if path.is_file() and os.access(path, os.X_OK)]
    assert {path.name for path in scripts} == {"zoo.rc", "zoo.Link", "firewall.sh"}
    # A `$` in the home is in single quotes on purpose.
    subprocess.run(["shellcheck", "-e", "SC2016", *scripts, plan.TEMPLATES / "qubes/install.sh"], check=True)


@needs("systemd-analyze")
def test_systemd_accepts_each_unit(deployed, tmp_path):
    install = systemd.Install("user", Path("/home/user"), Path("/srv", AWKWARD), machine.this_command())
    units = [deployed / "rw/config/zoo/zoo.service"]
    for kind in (systemd.for_user, systemd.for_system):
        units.append(write(tmp_path / f"{kind.__name__}.service", kind(install)[0].text))
    done = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True, check=True)
    assert done.stderr == ""


def test_the_unit_is_gated_and_runs_as_an_ordinary_user(deployed):
    lines = (deployed / "rw/config/zoo/zoo.service").read_text().splitlines()
    assert {"User=user", "ConditionPathExists=/run/qubes-service/zoo", "Type=notify"} <= set(lines)


def test_systemd_runs_no_program_in_a_home_since_fedoras_selinux_refuses_that(deployed):
    lines = (deployed / "rw/config/zoo/zoo.service").read_text().splitlines()
    assert {line.partition("=")[2].split()[0].lstrip("-") for line in lines if line.startswith("Exec")} == {
        "/usr/bin/env"
    }
    with pytest.raises(UsageError, match="plainer"):  # `env` would take it for a variable.
        systemd.Install("user", Path("/home/user"), Path("/srv"), ["/opt/a=b/zoo"])


def test_the_apparmor_profile_names_the_program_behind_its_link_and_no_pattern(tmp_path):
    (tmp_path / "zoo").symlink_to(program := write(tmp_path / "my venv/bin/zoo", ""))
    profile = systemd.apparmor_profile([str(tmp_path / "zoo")])
    assert f'profile zoo "{program}" flags=(unconfined) {{\n  userns,\n}}' in profile.text
    with pytest.raises(UsageError, match="plainer"):
        systemd.apparmor_profile(["/opt/*/zoo"])


def test_no_apparmor_profile_is_written_for_python_itself(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.executable", str(write(tmp_path / "bin/python3", "")))  # As after `pip install --user`.
    with pytest.raises(UsageError, match="every Python program"):
        systemd.apparmor_profile(machine.this_command())


def test_the_policy_allows_the_named_qubes_and_denies_the_rest(deployed):
    lines = (deployed / "rw/config/zoo/dom0/30-zoo.policy").read_text().splitlines()
    assert [line for line in lines if line and not line.startswith("#")] == [
        "zoo.Link + zoo-c zoo-a allow",
        "zoo.Link + zoo-b zoo-a allow",
        "zoo.Link * @anyvm zoo-a deny",
        "qubes.ConnectTCP +7420 personal zoo-a allow",
        "qubes.ConnectTCP * @anyvm zoo-a deny",
    ]


def test_the_firewall_follows_the_settings(deployed, tmp_path):
    calls = recorded(tmp_path, deployed / "rw/config/zoo/dom0/firewall.sh", "qvm-firewall")
    assert [call.removeprefix("qvm-firewall zoo-a ") for call in calls] == [
        "reset",
        "del --rule-no 0",
        "add accept specialtarget=dns",
        "add accept dsthost=192.0.2.1 proto=tcp dstports=81",
        "add accept dsthost=192.0.2.1 proto=tcp dstports=82",
        "add accept dsthost=192.0.2.2 proto=tcp dstports=22",
        "add accept dsthost=api.example.org proto=tcp dstports=443",
        "add accept dsthost=example.org proto=tcp dstports=8443",
        "add accept dsthost=git.example.org proto=tcp dstports=8443",
        "add accept dsthost=hooks.example.org proto=tcp dstports=443",
        "add accept dsthost=notes.example.org proto=tcp dstports=443",
        "add accept dsthost=relay.example.org proto=tcp dstports=443",
        "add drop",
    ]


def test_the_salt_states_render(deployed):
    def state(name, **context):
        template = jinja2.Template(
            (deployed / "rw/config/zoo/dom0" / name).read_text(), undefined=jinja2.StrictUndefined
        )
        return yaml.safe_load(template.render(context))

    qube = state("zoo.sls", salt={"pillar.get": {"zoo": {"template": "fedora-43"}}.get})
    assert {"template": "fedora-43"} in qube["zoo-zoo-a-present"]["qvm.present"]
    assert {"enable": ["zoo"]} in qube["zoo-zoo-a-service"]["qvm.service"]
    assert (
        "python3.13" in state("zoo-template.sls", grains={"os": "Fedora"})["zoo-packages"]["pkg.installed"][0]["pkgs"]
    )


def test_the_qrexec_service_passes_an_awkward_home_whole(tmp_path):
    install = systemd.Install("user", tmp_path, tmp_path / AWKWARD, ["/usr/bin/printf", "%s|"])
    (link,) = (file for file in qubes.files(install, qubes.Qube("zoo"), Firewall()) if file.path.name == "zoo.Link")
    assert recorded(tmp_path, write(tmp_path / "link", link.text, link.mode)) == [f"--home|{install.home}|link|serve|"]


@pytest.mark.parametrize("target", ["qubes", "systemd"])
def test_a_dry_run_a_repeat_and_an_undo_leave_nothing_behind(tmp_path, target):
    def run(*options):
        environment = {"HOME": str(tmp_path), "ZOO_HOME": str(tmp_path / "home"), "SUDO_USER": None}
        arguments = [target, "--root", str(root), *options]
        return CliRunner().invoke(deploy, arguments, env=environment, catch_exceptions=False).stdout

    root = tmp_path / "root"
    before = tree(write(root / "rw/config/rc.local", "The operator's.").parents[2])
    assert "Type=notify" in run("--dry-run")
    assert tree(root) == before
    run()
    installed = tree(root)
    assert "Unchanged" in run()
    assert tree(root) == installed != before
    run("--undo")
    assert tree(root) == before
    assert os.listdir(tmp_path) == ["root"]


def test_a_file_of_the_operators_is_neither_replaced_nor_removed(tmp_path):
    files = systemd.for_system(systemd.Install("user", tmp_path, tmp_path, ["/bin/true"]))
    write(tmp_path / "etc/systemd/system/zoo.service", "[Unit]\n")
    with pytest.raises(UsageError, match="not written by"):
        plan.to_install(files, tmp_path)
    assert plan.to_undo(files, tmp_path) == []


@pytest.mark.parametrize("name", ["@anyvm", "a b", "a\nb", "dom0", "$(id)", ""])
def test_only_a_qubes_name_reaches_dom0(name):
    with pytest.raises(UsageError, match="cannot name a qube"):
        qubes.Qube("zoo", peers=[name])


@pytest.mark.parametrize("entry", ["https://example.org", "10.0.0.0/8", "a.org,b.org", "example.org:0", "*.a.org"])
def test_no_other_host_is_opened_for_one_that_is_miswritten(tmp_path, entry):
    done = Zoo(tmp_path).cli("deploy", "qubes", "--root", tmp_path / "qube", "--allow", entry, status=2)
    assert "is not one host" in done.stderr and not (tmp_path / "qube").exists()


def test_no_firewall_is_derived_from_a_home_that_holds_no_zoo(tmp_path):
    done = Zoo(tmp_path).cli("deploy", "qubes", "--dry-run", status=2)
    assert "there is no Zoo in" in done.stderr and not done.stdout


def test_the_installer_names_the_fix_when_python_is_too_new(tmp_path):
    write(tmp_path / "python3", "#!/bin/sh\nexit 1\n", 0o755)
    (tmp_path / "dirname").symlink_to(shutil.which("dirname"))
    environment = {"PATH": str(tmp_path), "HOME": str(tmp_path)}
    done = subprocess.run([plan.TEMPLATES / "qubes/install.sh"], env=environment, capture_output=True, check=False)
    assert (done.returncode, b"dnf install python3.13" in done.stderr) == (2, True)
