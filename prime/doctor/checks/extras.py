"""Whether what the configured MCP servers and chat platforms need is installed and stored. Nothing is dialled."""

from contextlib import closing

from bridges.gateway.platforms import PLATFORMS, secret_name
from bridges.host.extras import require_extra
from bridges.host.paths import Roots
from bridges.mcp.catalog import Catalog
from prime.doctor.examine import Findings
from prime.home.secrets import secret_store
from prime.settings.schema import Settings
from zoolib.database import Database


def _mcp(settings: Settings, roots: Roots) -> Findings:
    for name, server in settings.mcp.servers.items():
        require_extra("mcp", "mcp")
        if lacking := set(server.secrets.values()) - secret_store(roots).read().keys():
            yield "fault", f"{name} needs a secret that is not stored; run `zoo secrets set {min(lacking)}`"
        else:
            yield "ok", f"{name} is set up; `zoo mcp tools {name}` tries it"


def _mcp_grants(settings: Settings, roots: Roots) -> Findings:
    granted = [(name, path) for name, soul in settings.fleet.items() for path in dict(soul.caps)["mcp"]]
    if granted and roots.database.exists():
        with closing(Database(roots.database, readonly=True)) as db:
            approved = {path for path, tool in Catalog(db).tools.items() if tool.state == "approved"}
        for name, path in granted:
            if path not in approved:
                yield "warning", f"{name} holds {path}, which is no approved tool; see `zoo mcp tools`"


def _gateway(settings: Settings, roots: Roots) -> Findings:
    for name, chat in settings.gateway.platforms.items():
        require_extra("gateway", PLATFORMS[name].library)
        soul, stored = settings.soul_named(chat.soul), secret_store(roots).read()
        if all(secret_name(name, secret) in stored for secret in PLATFORMS[name].secrets):
            yield "ok", f"{name} is set up for {soul}; `zoo gateway list` shows its state"
        else:
            yield "fault", f"{name} has no token; run `zoo gateway add {name}`"


CHECKS = {"mcp": _mcp, "mcp grants": _mcp_grants, "gateway": _gateway}
