"""Opens a connection through the operator's own proxy, which looks the host's name up."""

import asyncio
import base64
from urllib.parse import unquote, urlsplit

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
FAULTS = (OSError, ValueError, EOFError, asyncio.LimitOverrunError)


async def dial_through(proxy: str, host: str, port: int) -> Streams:
    parts, place = urlsplit(proxy), f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    if parts.scheme != "http":
        raise ValueError("only an http:// proxy can carry MCP; name one in HTTPS_PROXY, or the host in NO_PROXY")
    head = f"CONNECT {place} HTTP/1.1\r\nHost: {place}\r\n"
    if parts.username:
        pair = unquote(f"{parts.username}:{parts.password or ''}")
        head += f"Proxy-Authorization: Basic {base64.b64encode(pair.encode()).decode()}\r\n"
    reader, writer = await asyncio.open_connection(parts.hostname, parts.port or 80)
    try:
        writer.write(f"{head}\r\n".encode())
        if (status := (await reader.readuntil(b"\r\n\r\n"))[9:12]) != b"200":
            raise ConnectionError(f"the proxy answers with status {status.decode(errors='replace')}")
    except BaseException:
        writer.close()
        raise
    return reader, writer
