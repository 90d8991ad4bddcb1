"""What the proxy knows of git's protocol over HTTP: a fetch from a push, and how to refuse a push. No I/O."""

import re
from dataclasses import dataclass

FETCH, PUSH = "git-upload-pack", "git-receive-pack"
PROBE = b"0000"  # A push of nothing, with which git tries the way before a large one.
MAX_COMMAND_BYTES = 4 << 20
MAX_SHOWN = 100
MAX_REPOSITORIES = 1000
_COMMAND = re.compile(rb"([0-9a-f]{40}|[0-9a-f]{64}) ([0-9a-f]{40}|[0-9a-f]{64}) ([^\x00-\x20]{1,500})\n?")


class Repositories:
    """The URLs at which a server has said that it speaks git. Anywhere else, a POST that looks like git is a POST."""

    def __init__(self) -> None:
        self._services: dict[str, None] = {}

    def note(self, url: str, status: int, content_type: str) -> None:
        repository, _, service = url.partition("/info/refs?service=")
        if status == 200 and service in (FETCH, PUSH) and content_type.startswith(f"application/x-{service}-advert"):
            self._services[f"{repository}/{service}"] = None
            if len(self._services) > MAX_REPOSITORIES:
                del self._services[next(iter(self._services))]

    def service_of(self, url: str, content_type: str) -> str | None:
        service = url.rpartition("/")[2]
        is_git = url in self._services and "?" not in url and content_type == f"application/x-{service}-request"
        return service if is_git else None


@dataclass(frozen=True)
class Push:
    """What a push asks for. Its ids pin the content, while the pack that follows may differ from try to try."""

    commands: bytes  # As they were sent, with any options.
    updates: list[tuple[bytes, ...]]  # The old id, the new id and the name of each ref.
    options: list[bytes]
    abilities: list[bytes]

    @classmethod
    def parse(cls, untrusted: bytes) -> "Push | None":
        """Read the start of a push's body. Give None for anything but plain commands."""
        lines, end = _lines(untrusted, 0)
        lines = [line for line in lines if not line.startswith(b"shallow ")]
        if not lines or end is None:
            return None
        lines[0], _, abilities = lines[0].partition(b"\x00")
        options, end = _lines(untrusted, end) if b"push-options" in abilities.split() else ([], end)
        updates = [found.groups() for line in lines if (found := _COMMAND.fullmatch(line))]
        if end is None or len(updates) < len(lines) or untrusted[end : end + 4] not in (b"", b"PACK"):
            return None
        return cls(untrusted[:end], updates, options, abilities.split())

    def shown(self) -> list[str]:
        """Say what it would change. Of very many refs, those that it would delete or move come first."""
        updates = sorted(self.updates, key=lambda each: (bool(each[1].strip(b"0")), not each[0].strip(b"0")))
        more = [f"and {len(updates) - MAX_SHOWN} more"] if len(updates) > MAX_SHOWN else []
        return [_change(*(part.decode(errors="replace") for part in each)) for each in updates[:MAX_SHOWN]] + more

    def refusal(self, why: str) -> bytes:
        """Give an answer that git shows in full. Of a failure by HTTP it shows only the status."""
        refused = b"".join(_line(b"ng %s not sent by the Zoo's proxy\n" % name) for *_, name in self.updates)
        report = _line(b"unpack ok\n") + refused + b"0000"
        if not {b"side-band", b"side-band-64k"} & set(self.abilities):
            return report
        bands = ((b"\x02", f"{why}\n".encode()), (b"\x01", report))
        pieces = (band + data[at : at + 990] for band, data in bands for at in range(0, len(data), 990))
        return b"".join(map(_line, pieces)) + b"0000"


def _change(old: str, new: str, name: str) -> str:
    if not new.strip("0"):
        return f"delete {name}, now at {old[:12]}"
    return f"move {name} from {old[:12]} to {new[:12]}" if old.strip("0") else f"create {name} at {new[:12]}"


def _lines(data: bytes, at: int) -> tuple[list[bytes], int | None]:
    """Read pkt-lines up to a flush. Give them and the place after it, which is None if there is none."""
    lines: list[bytes] = []
    while re.fullmatch(rb"[0-9a-f]{4}", data[at : at + 4]):
        if (size := int(data[at : at + 4], 16)) <= 4:
            return lines, None if size else at + 4
        lines.append(data[at + 4 : at + size])
        at += size
    return lines, None


def _line(data: bytes) -> bytes:
    return b"%04x%s" % (len(data) + 4, data)
