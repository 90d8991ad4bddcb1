"""Strict stand-ins for model providers, on loopback. One script drives them all, whatever API they speak.

    with Provider.start("deepseek") as server:
        server.play(Say(reasoning="hm", calls=[("read_file", {"path": "a"})]), Fault("overloaded"), "Done.")

They refuse what the real ones refuse, and in one matter more: reasoning state that was lost or altered is always
refused, where a real provider may take it and merely answer worse.
"""

from tests.support.providers.script import Call, Fault, Raw, Request, Say, Usage, use
from tests.support.providers.server import Provider
from tests.support.providers.table import PROVIDERS

__all__ = ["PROVIDERS", "Call", "Fault", "Provider", "Raw", "Request", "Say", "Usage", "use"]
