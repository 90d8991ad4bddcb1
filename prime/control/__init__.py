"""The control socket, at both ends."""
