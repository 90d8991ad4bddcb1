"""How a bridge learns on whose word a run works. Prime's own stamps decide, and nothing that a soul says."""

from typing import Protocol

from bridges.run import Run


class Askers(Protocol):
    def is_for_operator(self, run: Run) -> bool:
        """Whether its task began with the operator or a schedule, and not with a guest, a peer, a file or a notice."""

    def is_operators_talk(self, run: Run) -> bool:
        """Whether the operator asked this very soul, in a private conversation, so that the reply is theirs alone."""
