"""Each module here has `CHECKS`: by name, functions of the settings and the roots that yield findings."""
