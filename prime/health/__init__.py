"""Watches the disks and the code under the running Zoo."""
