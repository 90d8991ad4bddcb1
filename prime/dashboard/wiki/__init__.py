"""The wiki as the dashboard shows it: `files` lists and reads it, `article` draws a page, and `search` finds one."""
