"""The dataspace: facts that stand while their owners do, and observers that are told when they come and go."""
