"""The console: a page whose vat is real Goblins, and which can do only what its sturdyref allows."""
