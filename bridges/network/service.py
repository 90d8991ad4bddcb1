"""Gives a program what it needs to reach the network through the proxy."""

import asyncio
import importlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from bridges.authority.audit import Audit
from bridges.authority.credentials import Credentials
from bridges.authority.gate import Gate
from bridges.host.hosts import USUAL_PORTS, Place
from bridges.host.paths import Home
from bridges.host.sandboxes import Mount, Program, Proxies
from bridges.host.service import Service
from bridges.network import environment
from bridges.network.browsing import BrowserPolicy, Told
from bridges.network.passes import Passes
from bridges.network.policies import GrantPolicy, ListPolicy, Policy
from bridges.network.spool import Spool
from bridges.run import Run
from bridges.web.reach import Reach
from identities.secrets import Mask
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import ZooError
from zoolib.folder import Folder

if TYPE_CHECKING:
    from bridges.network.certificates import Authority  # Slow to import, like the rest of the proxy.


@dataclass(eq=False)
class ProxyService(Service, Proxies):
    home: Home
    db: Database
    clock: Clock
    mask: Mask
    audit: Audit
    gate: Gate
    credentials: Credentials

    def __post_init__(self) -> None:
        self.passes = Passes(self.db, self.clock)
        self._spool = Spool(self.home.cache)
        self._authority: Authority | None = None
        self._starting = asyncio.Lock()

    async def for_run(self, program: Program, run: Run) -> Program:
        policy = GrantPolicy(run, self.gate, self.audit, self.passes, self.mask)
        if not policy.reach().scope:
            return program
        tokens = environment.placeholders(self.credentials.of(run.soul), policy.reach().scope)
        return await self._connect(replace(program, environment={**tokens, **program.environment}), policy)

    async def for_browser(self, program: Program, run: Run, told: Told) -> Program:
        """Connect a browser, and attach no secret. With one, any page could act as the operator at the other hosts."""
        policy = BrowserPolicy(run, self.gate, self.audit, self.passes, self.mask, told)
        return await self._connect(program, policy, Credentials(self.clock))

    async def for_list(self, program: Program, holder: str, entries: Sequence[str], setting: str) -> Program:
        reach = Reach(entries, holder, f"by adding {{}} to {setting}", by_outer_proxy=True)
        return await self._connect(program, ListPolicy(reach, self.audit))

    def placeholder(self, secret: str, entries: Sequence[str]) -> str | None:
        if not (bound := self.credentials.named(secret)):
            return None
        if not (origins := [urlsplit(each.origin) for each in bound if each.cap == "web" and not each.soul]):
            raise ZooError(f"the secret {secret} is kept for one soul or for a model; store another for this program")
        places = [Place(url.hostname or "", url.port or USUAL_PORTS[url.scheme]) for url in origins]
        if not any(map(Reach(entries, "", "").names, places)):
            host = places[0].entry
            raise ZooError(f"the secret {secret} is bound to {host}; give the program `--host {host}`, not --network")
        return environment.PLACEHOLDER

    async def prune(self, before: float) -> None:
        self.passes.prune()

    @property
    def _java_store(self) -> Path:
        return self.home.run / "proxy-authority.p12"

    async def _connect(self, program: Program, policy: Policy, credentials: Credentials | None = None) -> Program:
        async with self._starting:
            authority = self._authority = self._authority or await asyncio.to_thread(self._start)
        from bridges.network.listening import SandboxProxy

        files = dict.fromkeys(environment.BUNDLES, authority.pem)
        return replace(
            program,
            mounts=[*program.mounts, Mount(self._java_store, environment.JAVA_STORE)],
            environment=environment.variables(program.environment),
            files={**program.files, **files, "/etc/hosts": environment.hosts_file(policy.reach().scope)},
            network=False,
            proxy=SandboxProxy(policy, authority, credentials or self.credentials, self._spool, self.clock),
        )

    def _start(self) -> "Authority":
        from bridges.network.certificates import Authority

        importlib.import_module("bridges.network.listening")
        authority = Authority()
        Folder(self.home.run, 0o600).write(self._java_store.name, authority.java_store, sync=False)
        return authority
