"""The guided first run, `zoo setup`."""
