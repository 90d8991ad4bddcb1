"""What runs inside a soul: the run loop, Hermes behind one adapter, and the duties of the roster."""
