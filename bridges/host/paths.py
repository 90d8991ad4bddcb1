"""Where things lie. Standard library only, because every command starts here."""

import os
from dataclasses import dataclass
from pathlib import Path

DEFAULT_HOME = "~/.zoo"


@dataclass(frozen=True)
class Home:
    root: Path

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> "Home":
        return cls(Path(path).expanduser().resolve())

    @property
    def settings_file(self) -> Path:
        return self.root / "zoo.toml"

    @property
    def run(self) -> Path:
        """Sockets, locks and generated files. Nothing here outlives its use."""
        return self.root / "run"

    @property
    def cache(self) -> Path:
        """What holds for this machine alone. No backup takes it, and it may be removed."""
        return self.root / "cache"

    @property
    def known_roots(self) -> Path:
        return self.cache / "known-roots.json"

    @property
    def settings_copy(self) -> Path:
        """zoo.toml as it was last applied, for the operator to put back."""
        return self.cache / "last-good.toml"

    @property
    def restore_stage(self) -> Path:
        """Where `zoo restore` builds the home."""
        return self.root / ".zoo-tmp-restore"

    def has_cut_restore(self) -> bool:
        """Whether a restore has begun and not ended. It puts the settings in place last."""
        return os.path.exists(self.restore_stage) and not os.path.exists(self.settings_file)

    @property
    def control_socket(self) -> Path:
        return self.run / "control.sock"

    @property
    def start_error(self) -> Path:
        """Why Prime could not start, for the `zoo up` that waits for it."""
        return self.run / "start-error.txt"

    @property
    def last_good_settings(self) -> Path:
        return self.run / "settings.json"

    @property
    def last_status(self) -> Path:
        return self.run / "status.json"


@dataclass(frozen=True)
class Roots:
    """The folders that `[paths]` can move."""

    kapnet: Path
    private: Path
    shared_ro: Path
    shared_rw: Path
    skills: Path
    fleet_skills: Path
    learnings: Path
    logs: Path

    @property
    def database(self) -> Path:
        return self.private / "zoo.db"

    def hermes_home(self, soul: str) -> Path:
        return self.private / "souls" / soul
