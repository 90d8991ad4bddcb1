"""zoo.toml: its shape, reading it over the defaults of the roster, and editing it."""
