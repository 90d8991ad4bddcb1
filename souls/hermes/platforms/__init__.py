"""Hermes' own platform adapters, cut down to direct messages. Each is imported only in its own process.

They would fetch any stranger's attachments, join messages that come close together, and advertise Hermes' commands.
They would also have the platform fetch each URL in a reply for a preview, which carries out whatever a soul put in it.
"""

import importlib

from bridges.gateway.platforms import AdapterConfig
from souls.hermes.platforms.base import Hear, Messenger


def build(platform: str, config: AdapterConfig, hear: Hear) -> Messenger:
    messenger: Messenger = importlib.import_module(f"{__name__}.{platform}").build(config, hear)
    return messenger
