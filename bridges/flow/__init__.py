"""Information flow: labels each conversation by what it has read, and holds the calls that could leak."""
