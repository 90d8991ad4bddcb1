"""Recognises a server that shares no version of the protocol with us, however it says so."""

import re

from mcp import McpError, types
from mcp.shared.version import SUPPORTED_PROTOCOL_VERSIONS

from zoolib.errors import ZooError

# From 2026-07-28 on there is no `initialize`, and each request carries headers that earlier clients do not send.
_CODES = (-32022, -32020, types.METHOD_NOT_FOUND)
_WORDS = re.compile(r"protocol.?version|mcp version", re.IGNORECASE)
_VERSION = re.compile(r"\d{4}-\d\d-\d\d")


def mismatch(error: Exception) -> ZooError | None:
    """Explain an error in answer to `initialize`, if the version is its cause."""
    answer = error.error if isinstance(error, McpError) else types.ErrorData(code=0, message=str(error))
    if answer.code not in _CODES and not _WORDS.search(answer.message):
        return None
    named = answer.data.get("supported") if isinstance(answer.data, dict) else None
    theirs = sorted(set(_VERSION.findall(str(named or answer.message))) - set(SUPPORTED_PROTOCOL_VERSIONS))[:5]
    ours = f"{min(SUPPORTED_PROTOCOL_VERSIONS)} to {max(SUPPORTED_PROTOCOL_VERSIONS)}"
    return ZooError(
        f"it speaks an unsupported protocol version ({', '.join(theirs) or 'it does not say which'}). "
        f"The Zoo speaks MCP {ours}; use a release of the server that does too"
    )
