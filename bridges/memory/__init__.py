"""What a soul remembers between conversations."""
