"""The fediverse server. `prime.parts.fediverse` loads it once a soul is an actor."""
