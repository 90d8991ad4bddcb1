"""The parts of Prime, one job each. See `prime.part`."""
