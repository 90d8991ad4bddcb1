"""Lets sandboxed programs reach the hosts of a grant, through a proxy in Prime."""
