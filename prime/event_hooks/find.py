"""Finds the hooks, in zoo.toml and in YAML files, and fills in their variables.

Only the operator can write these files: a soul's Hermes home is read-only in its sandbox.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from re import Match

from pydantic import ValidationError

from bridges.host.paths import Home
from bridges.host.table import check_http_url
from prime.settings.hooks import VARIABLE, EventHook
from prime.settings.schema import Settings
from zoolib.errors import ZooError
from zoolib.folder import Folder
from zoolib.validation import first_fault

MAX_FILE_BYTES = 64 << 10


@dataclass(frozen=True)
class Target:
    """A hook that is ready for use."""

    hook: EventHook = field(repr=False)  # Its variables are filled in, so it may hold secrets.
    soul: str | None  # A soul's own hook hears only of that soul.


@dataclass
class Found:
    """The usable hooks and the faults of the others, each by where the hook is written."""

    targets: dict[str, Target] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)


def find_hooks(home: Home, settings: Settings, secrets: Mapping[str, str], environment: Mapping[str, str]) -> Found:
    found = Found()
    for place, soul, written in _written(home, settings):
        try:
            hook = read_hook(written) if isinstance(written, Path) else written
            if hook.enabled:
                found.targets[place] = Target(_filled(hook, {**environment, **_stored(secrets, soul)}), soul)
        except ZooError as error:
            found.faults[place] = f"The hook {place} is off: {error}"
    return found


def read_hook(file: Path) -> EventHook:
    from zoolib.yaml_text import parse_yaml

    written = parse_yaml(Folder(file.parent).read_text(file.name, MAX_FILE_BYTES))
    if not isinstance(written, dict):
        raise ZooError("expected keys, such as `events: [run_end]` and `url: https://host/path`")
    try:
        return EventHook.model_validate({str(key): value for key, value in written.items() if value is not None})
    except ValidationError as error:
        raise ZooError(first_fault(error)) from None


def _written(home: Home, settings: Settings) -> Iterator[tuple[str, str | None, EventHook | Path]]:
    for number, hook in enumerate(settings.hooks, 1):
        yield f"{number} of zoo.toml" + (f" ({hook.name})" if hook.name else ""), None, hook
    roots = settings.paths.under(home)
    for soul in (None, *settings.fleet):
        for file in sorted((roots.hermes_home(soul) if soul else home.root).glob("hooks/[!.]*")):
            if file.suffix.lower() in (".yaml", ".yml"):
                yield f"hooks/{file.name}" + (f" of {soul}" if soul else ""), soul, file


def _stored(secrets: Mapping[str, str], soul: str | None) -> dict[str, str]:
    """Give the variables in the secret store. A soul's own hide the Zoo's."""
    prefixes = ["env ", f"env {soul} "] if soul else ["env "]
    return {name.removeprefix(p): value for p in prefixes for name, value in secrets.items() if name.startswith(p)}


def _filled(hook: EventHook, variables: Mapping[str, str]) -> EventHook:
    def value(found: Match[str]) -> str:
        if not variables.get(found[1]):
            raise ZooError(f"{found[0]} is not set; export it, then run `zoo down` and `zoo up`")
        return variables[found[1]]

    url, path = VARIABLE.sub(value, hook.url), VARIABLE.sub(value, hook.path)
    headers = {name: VARIABLE.sub(value, text).strip() for name, text in hook.headers.items()}
    if not all(text.isascii() and text.isprintable() for text in headers.values()):
        raise ZooError("a header may hold only printable ASCII")
    try:
        return hook.model_copy(update={"url": url and check_http_url(url), "path": path, "headers": headers})
    except ValueError:
        raise ZooError("with its variables filled in, the url must be like https://host/path") from None
