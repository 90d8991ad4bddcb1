"""Keys, Nostr events, secrets, and the careful file handling that they and every layer above rely on."""
