"""Tables of zoo.toml that belong to one part. Each subclass of `Section` here is found by its `table`."""
