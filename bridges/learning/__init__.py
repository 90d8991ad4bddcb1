"""The formats of shared learning, which Prime, the souls and other fleets all read."""
