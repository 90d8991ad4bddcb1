"""Signs in to an MCP server from the terminal, and puts the login into the secret store."""

from dataclasses import astuple

from bridges.host.paths import Home
from prime.cli.home import roots_of
from prime.cli.output import say
from prime.cli.stdin import read_secret
from prime.home.secrets import secret_store
from zoolib.errors import UsageError


def log_in(home: Home, name: str, url: str, token_stdin: bool, client_id: str, port: int) -> bool:
    """Sign in and store the login. Returns False if the server asks for none."""
    import asyncio

    from bridges.host.extras import require_extra
    from bridges.mcp.calls import SignIn
    from bridges.mcp.login import Login
    from bridges.mcp.sign_in import sign_in
    from prime.sandbox.confine import obstacle
    from prime.sandbox.programs import Programs

    require_extra("mcp", "mcp")
    if not token_stdin:
        sandboxes = Programs([home.root, *astuple(roots_of(home))], enforced=not obstacle())
        asked = SignIn(name, url, client_id, port)
        found = asyncio.run(sign_in(sandboxes, asked, lambda to: say(f"To sign in, open this address:\n{to}")))
    elif (token := read_secret("Token")).isascii() and token.isprintable() and " " not in token:
        found = Login(url=url, access=token)
    else:
        raise UsageError("a token is one word of ASCII; check what was piped in")
    store_login(home, name, found.model_dump_json() if found else None)
    return found is not None


def store_login(home: Home, name: str, login_json: str | None) -> None:
    """Store a server's login, or with None forget it."""
    from bridges.mcp.login import secret_name

    roots = roots_of(home)
    secret_store(roots).put(secret_name(name), login_json)
