"""An editor talks to a running soul. `agent` speaks ACP to the editor, and CapTP to a session that Prime serves."""

SESSION = b"session"  # No secret: each session has a socket of its own, good for one connection.
