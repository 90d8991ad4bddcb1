"""Each module here holds commands, and is found without being listed.

They are all imported to find one, so they import anything slow inside the command that needs it.
"""
