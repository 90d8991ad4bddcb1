"""The labels of information flow on files, and on the homes of commands."""
