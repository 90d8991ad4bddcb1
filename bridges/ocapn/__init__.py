"""OCapN in the dialect of Goblins 0.18: Syrup, a vat, and CapTP."""
