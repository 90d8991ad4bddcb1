"""What a qube needs, and what its operator carries to dom0."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from prime.deploy.firewall import Firewall
from prime.deploy.plan import File, render
from prime.deploy.systemd import Install, system_unit
from zoolib.errors import UsageError

DOM0 = PurePosixPath("/rw/config/zoo/dom0")
_GATE = ["After=qubes-sysinit.service qubes-mount-dirs.service", "ConditionPathExists=/run/qubes-service/zoo"]


@dataclass(frozen=True)
class Qube:
    name: str
    peers: Sequence[str] = ()  # Qubes whose Zoos may link to this one.
    viewers: Sequence[str] = ()  # Qubes that may reach the dashboard.
    dashboard_port: int = 0

    def __post_init__(self) -> None:
        for name in (self.name, *self.peers, *self.viewers):
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]{0,30}", name) or name == "dom0":
                raise UsageError(f"{name[:40]!r} cannot name a qube here; use up to 31 letters, digits, - _ and .")
        if self.viewers and not self.dashboard_port:
            raise UsageError("a viewer needs a fixed port; run `zoo config set dashboard.port 7420` first")


def files(install: Install, qube: Qube, firewall: Firewall) -> list[File]:
    link = render("qubes/zoo.Link", ZOO=shlex.join(install.command), HOME=shlex.quote(str(install.home)))
    texts = {
        "/rw/config/zoo/zoo.service": system_unit(install, _GATE, before_start=["init --qubes"]),
        "/rw/config/rc.local.d/zoo.rc": render("qubes/zoo.rc"),
        "/usr/local/etc/qubes-rpc/zoo.Link": link,
        f"{DOM0}/30-zoo.policy": _policy(qube),
        f"{DOM0}/zoo.sls": render("qubes/dom0/zoo.sls", QUBE=qube.name),
        f"{DOM0}/zoo-template.sls": render("qubes/dom0/template.sls"),
        f"{DOM0}/firewall.sh": _firewall(qube, firewall),
    }
    return [File(PurePosixPath(path), text) for path, text in texts.items()]


def _policy(qube: Qube) -> str:
    links = [f"zoo.Link + {peer} {qube.name} allow" for peer in dict.fromkeys(qube.peers)]
    views = [f"qubes.ConnectTCP +{qube.dashboard_port} {v} {qube.name} allow" for v in dict.fromkeys(qube.viewers)]
    return render("qubes/dom0/zoo.policy", QUBE=qube.name, LINKS="\n".join(links), VIEWERS="\n".join(views))


def _firewall(qube: Qube, firewall: Firewall) -> str:
    lines = [f"qvm-firewall {qube.name} add {rule}  # For {why}." for rule, why in firewall.rules()]
    lines += [f"# Left closed: {text}." for text in firewall.closed]
    return render("qubes/dom0/firewall.sh", QUBE=qube.name, RULES="\n".join(lines))
