"""Reading the web, by host list."""
