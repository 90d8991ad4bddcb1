"""Gives capabilities the secrets that belong to hosts."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from bridges.credentials import Credentials
from prime.part import Part

if TYPE_CHECKING:
    from prime.zoo import Zoo


class Keyring(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        self.credentials = Credentials(zoo.clock)

    def supplies(self) -> Mapping[str, object]:
        return {"credentials": self.credentials}

    def reload(self) -> None:
        self.credentials.load(self.zoo.secrets)
