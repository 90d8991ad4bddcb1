"""Processes: supervisord as the fork server, and the decisions about each soul that Prime makes."""
