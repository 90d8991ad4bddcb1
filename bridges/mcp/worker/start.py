"""Starts the client without the SDK's server half, which would take a third of its start and a fifth of its memory."""

from zoolib.startup import defer, importing


def main() -> None:
    defer("mcp.server.session", ServerSession=None)
    defer("mcp.server.stdio", stdio_server=None)
    with importing():
        from bridges.mcp.worker.main import main

    main()
