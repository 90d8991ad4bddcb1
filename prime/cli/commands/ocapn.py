"""Speaking OCapN with vats outside the Zoo."""

from contextlib import suppress

import click

from identities.errors import ZooError
from prime.cli.kit import command, group
from prime.cli.output import show
from prime.home import Home

ocapn = group("ocapn", "Share capabilities with other OCapN vats.", "zoo ocapn test-peer --port 22045")


@command("zoo ocapn test-peer --port 22045", name="test-peer", under=ocapn)
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="On 127.0.0.1.  [default: a free one]")
def test_peer(home: Home, port: int) -> None:
    """Print a URI, and serve the objects of the OCapN test suite there until interrupted. It needs no Zoo."""
    import asyncio
    import os

    from bridges.ocapn import conformance

    try:
        with suppress(KeyboardInterrupt):
            asyncio.run(conformance.serve(port, show))
    except OSError as error:
        raise ZooError(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}; choose another") from None
