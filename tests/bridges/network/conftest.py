import asyncio
import ssl
from dataclasses import replace

import pytest

from bridges.authority.approvals import Approvals, run_of
from bridges.authority.audit import Audit
from bridges.authority.credentials import Credential, Credentials
from bridges.authority.gate import Gate
from bridges.authority.grants import Grants
from bridges.host import fetch
from bridges.host.paths import Home
from bridges.host.sandboxes import Mount, Program
from bridges.network import upstream
from bridges.network.capability import Network
from bridges.network.service import ProxyService
from bridges.run import Run
from identities.secrets import Mask
from prime.sandbox.programs import Programs
from tests.support.flow import flow_for
from tests.support.forge import TOKEN, Forge
from zoolib.clock import Clock
from zoolib.database import Database


class Box:
    """Real sandboxes, the real proxy and the real gate, with no Zoo around them. /tmp/work lasts between commands."""

    def __init__(self, folder):
        self.home, self.work, clock, mask = Home(folder), folder / "work", Clock(), Mask()
        for each in (self.home.run, self.work):
            each.mkdir()
        self.db, self.run = Database(folder / "zoo.db"), Run(1, "coder", "task")
        self.audit, self.approvals = Audit(self.db, clock, mask), Approvals(self.db, clock)
        self.grants, self.credentials = Grants(self.db, clock, self.audit), Credentials(clock)
        self.gate = Gate(self.grants, self.audit, self.approvals, mask, flow_for(self.db, clock, self.grants))
        self.proxies = ProxyService(self.home, self.db, clock, mask, self.audit, self.gate, self.credentials)
        self.gate.add(Network(self.proxies.passes, mask))
        self.credentials.load(Credential("forge", "https://forge.test").entries([TOKEN]))
        mask.learn([TOKEN])
        self.runner = asyncio.Runner()
        self.hold("forge.test", "pkg.test")

    def hold(self, *entries):
        self.grants.configure({"coder": {"network": [*entries, "127.0.0.1"] if entries else []}})

    async def start(self, command, **changes):
        program = Program(["sh", "-c", command], [Mount(self.work, "/tmp/work", True)], python=True)
        return await Programs().run(await self.proxies.for_run(program, replace(self.run, **changes)), 200)

    def sh(self, command, status=0, **changes):
        done = self.runner.run(self.start(command, **changes))
        assert status in (None, done.status), done.output
        return done.output

    def pending(self):
        return self.approvals.in_state("pending")

    def approve(self):
        (waiting,) = self.pending()
        self.approvals.move(waiting["id"], "pending", "done")
        self.runner.run(
            self.gate.call(run_of(waiting), "network", waiting["method"], waiting["arguments"], approved=True)
        )
        return waiting

    def audited(self, event):
        return [entry["detail"] for entry in self.audit.recent(limit=1000, event=event)]


@pytest.fixture
def forge(tmp_path_factory):
    with Forge(tmp_path_factory.mktemp("forge")) as forge:
        yield forge


@pytest.fixture
def box(tmp_path, forge, monkeypatch):
    """Every name is at 127.0.0.1, and the usual ports there are the forge's."""
    dial = upstream._dial

    async def resolve(host):
        return ["127.0.0.1"]

    async def dial_forge(place, addresses):
        return await dial(place._replace(port=forge.server_port) if place.port in (80, 443) else place, addresses)

    monkeypatch.setattr(fetch, "resolve", resolve)
    monkeypatch.setattr(fetch, "trust", lambda: ssl.create_default_context(cafile=forge.certificate))
    monkeypatch.setattr(upstream, "_dial", dial_forge)
    box = Box(tmp_path)
    with box.runner:
        yield box
    box.db.close()
