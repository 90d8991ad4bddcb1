"""All that a bridge may know of Prime: its interfaces, its messages, and the tools that bridges share."""
