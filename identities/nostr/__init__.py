"""Nostr events and their encryption, with no I/O."""
