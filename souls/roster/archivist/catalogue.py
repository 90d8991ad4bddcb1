"""The catalogue of the store. It is kept in sixteen files, so that a small change rewrites little."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import astuple, dataclass

from souls.roster.habits import fingerprint, read, walk, write
from souls.work import Work
from zoolib.errors import ZooError
from zoolib.text import parse_json, to_json

SHELVES = "wiki/archive/hashes"


@dataclass
class Card:
    path: str
    size: int
    modified_ns: int
    sha256: str
    corrupt: bool = False  # Then `sha256` is still that of the good content.
    about: str = ""


class Catalogue:
    def __init__(self, work: Work) -> None:
        self._work = work
        self._saved = {file["path"]: read(work, file["path"]) or "" for file in walk(work, SHELVES)}
        self.cards: dict[str, Card] = {}
        for line in (line for text in self._saved.values() for line in text.split("\n")):
            with suppress(ZooError, TypeError):  # The file of a damaged line is catalogued anew.
                card = Card(*parse_json(line))
                if list(map(type, astuple(card))) == [str, int, int, str, bool, str]:
                    self.cards[card.path] = card

    def save(self) -> None:
        shelves = defaultdict(list, {path: [] for path in self._saved if path.endswith(".jsonl")})
        for path, card in sorted(self.cards.items()):
            shelves[f"{SHELVES}/{fingerprint(path)[0]}.jsonl"].append(to_json(astuple(card)) + "\n")
        for path, lines in shelves.items():
            if (text := "".join(lines)) != self._saved.get(path):
                write(self._work, path, text)

    def duplicates(self) -> list[list[Card]]:
        """The largest first."""
        alike = defaultdict(list)
        for _, card in sorted(self.cards.items()):
            if card.size and not card.corrupt:
                alike[card.sha256].append(card)
        return sorted((cards for cards in alike.values() if len(cards) > 1), key=lambda cards: -cards[0].size)
