"""Stand-ins on loopback for the chat platforms: as much of each API as Hermes' adapter needs for direct messages."""

from tests.support.chat_platforms.others import QQ, Discord, WhatsApp
from tests.support.chat_platforms.telegram import Telegram

__all__ = ["QQ", "Discord", "Telegram", "WhatsApp"]
