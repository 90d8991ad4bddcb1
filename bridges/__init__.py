"""Capabilities: what a soul can hold, and the gate that every use passes. One module for each bridge."""
