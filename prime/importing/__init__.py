"""Turns Hermes profiles into souls. A profile is only ever read."""
