"""Signals: their form, their durable log, the ZeroMQ wire that carries them, and their mirror in files."""
