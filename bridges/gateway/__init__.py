"""Chat platforms. Hermes' adapter for each runs in a sandbox of its own, and speaks CapTP to Prime over its pipes."""
