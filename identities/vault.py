"""Prime's copy of the secret store. Each service gets a view of it, which holds that service's secrets alone."""

import asyncio
from collections.abc import Callable, Iterator, Mapping

from identities.secrets import Mask, SecretStore, garbles_text


class Vault:
    def __init__(self, store: SecretStore, mask: Mask) -> None:
        self._store, self._mask = store, mask
        self._entries: dict[str, str] = {}

    def refresh(self) -> None:
        """Read the store anew, and have all that it holds masked. A plain word that it no longer holds is let be."""
        entries = self._store.read()
        held = {value.lower() for value in entries.values()}
        self._mask.forget(old for old in self._entries.values() if garbles_text(old) and old.lower() not in held)
        self._mask.learn(entries.values())
        self._entries.clear()
        self._entries.update(entries)

    def view(self, owns: Callable[[str], bool]) -> "Secrets":
        return Secrets(self._entries, owns, self._store, self.refresh)

    def under(self, prefix: str) -> "Secrets":
        return self.view(lambda name: name.startswith(prefix))


class Secrets(Mapping[str, str]):
    """Shows the secrets whose names `owns` accepts. No other can be read or written through it."""

    def __init__(
        self, entries: dict[str, str], owns: Callable[[str], bool], store: SecretStore, refresh: Callable[[], None]
    ) -> None:
        self._entries, self._owns, self._store, self._refresh = entries, owns, store, refresh

    def __getitem__(self, name: str) -> str:
        if not self._owns(name):
            raise KeyError(name)
        return self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return filter(self._owns, list(self._entries))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def update(self, change: Callable[[dict[str, str]], dict[str, str]]) -> None:
        """Store what `change` makes of these secrets as they now stand on disk."""
        self._write(change)
        self._refresh()

    async def put(self, name: str, value: str) -> None:
        await asyncio.to_thread(self._write, lambda own: own | {name: value})
        self._refresh()

    def _write(self, change: Callable[[dict[str, str]], dict[str, str]]) -> None:
        def changed(stored: dict[str, str]) -> dict[str, str]:
            others = {name: value for name, value in stored.items() if not self._owns(name)}
            own = change({name: value for name, value in stored.items() if name not in others})
            if not all(map(self._owns, own)):
                raise ValueError("a service may store only its own secrets")
            return others | own

        self._store.update(changed)
