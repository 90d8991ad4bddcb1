"""Lets a soul read the web, from the hosts that it was granted."""
