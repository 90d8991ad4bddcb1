"""Warden, who looks after security."""
