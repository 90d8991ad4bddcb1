"""Makes a home, and checks that it is whole."""
