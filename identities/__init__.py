"""Keys, Nostr events and secrets."""
