"""Lets an editor talk to a running soul. `agent` speaks ACP to the editor, and CapTP to a session in Prime."""
