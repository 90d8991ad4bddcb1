"""Kapnet: signed messages (TXXMs), their graph (the braid), its checkpoints (knots), and the daemon that keeps them."""
