"""On the first turn, shows what each granted repository says of itself. Whoever can commit there wrote it."""

from souls.hooks.state import TurnState
from souls.untrusted import quote
from zoolib.text import cut

MANIFEST = "manifest:"
MAX_CHARS = 3000


def before(state: TurnState) -> None:
    for path, text in state.known["manifests"].items():
        state.lasting[MANIFEST + path] = f"A repository that you can read:\n{quote(path, cut(text.strip(), MAX_CHARS))}"
