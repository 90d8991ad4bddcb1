"""Backup and restore. A snapshot is a stream of items; an archive file and a git mirror each store one."""
