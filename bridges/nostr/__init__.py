"""Posts, profiles and DMs on Nostr relays."""
