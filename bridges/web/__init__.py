"""Lets a soul read the web and send requests, to the hosts that it was granted."""
