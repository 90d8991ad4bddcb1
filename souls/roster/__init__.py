"""One folder for each soul: soul.toml, SOUL.md, SKILL.md and duty.py. Prime reads it as data."""
