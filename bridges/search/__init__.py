"""Lets a soul search the web, through the one service that the settings name."""
