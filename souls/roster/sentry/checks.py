"""Turns the roll and the facts about the host into alerts, by cause. No I/O."""

from collections.abc import Iterator

from bridges.fleet.api import (
    HostFacts,
    MemoryFacts,
)
from bridges.host.messages import Alert, Json

MIB = 1 << 20
MOUNT_SECONDS = 7 * 86400  # A folder that has done without its own disk for so long is meant to.
MOST_SILENT = 20
_PRIMES_CAUSE = {"shared_rw": "shared-folder"}

Anomaly = tuple[str, str]  # The cause and the text of an alert to raise.


def of_roll(roll: dict[str, str], known: list[Alert]) -> Iterator[Anomaly]:
    """Report the silent souls, less those that the `known` alerts of others explain."""
    troubled = {alert["soul"] for alert in known if alert["fault"] or alert["cause"].startswith("hung:")}
    for name in [name for name, answer in roll.items() if answer == "silent" and name not in troubled][:MOST_SILENT]:
        yield f"silent-{name}", f"{name} did not answer the roll call. See `zoo logs {name}`."


def of_host(host: HostFacts, options: Json) -> Iterator[Anomaly]:
    if _lacks_memory(host["memory"], options["least_memory_mb"] * MIB):
        yield "memory", f"Only {host['memory']['free'] // MIB:,} MiB of memory are free."
    if host["load"] > options["most_load"]:
        yield "load", f"The host is overloaded: {host['load']:.0f} tasks wait for each core."
    if (fullest := least_room(host)) and fullest[0] < options["least_disk_mb"]:
        yield "disk", f"Only {fullest[0]:,} MiB of disk are free under {fullest[1]}."


def _lacks_memory(memory: MemoryFacts, least: int) -> bool:
    """Whether too little is free, counting what a qube may still be given.

    dom0 keeps nearly a quarter of a qube's memory free. With under an eighth, it has no more to give.
    """
    if "ceiling" not in memory or memory["free"] < memory["total"] / 8:
        return memory["free"] < least
    return memory["ceiling"] is not None and memory["free"] + max(0, memory["ceiling"] - memory["total"]) < least


def least_room(host: HostFacts) -> tuple[int, str] | None:
    """Give the free MiB and the path of the fullest folder that the Zoo can write."""
    return min(((f["free"] // MIB, f["path"]) for f in host["folders"].values() if f.get("writable")), default=None)


def mounts(host: HostFacts, before: dict[str, float], now: float) -> dict[str, float]:
    """Note when each folder was last seen on a disk of its own, by path, so that a moved one counts as new."""
    recent = {path: seen for path, seen in before.items() if now - seen < MOUNT_SECONDS}
    return recent | {folder["path"]: now for folder in host["folders"].values() if folder.get("own_mount")}


def of_folders(host: HostFacts, mounted: dict[str, float], known: list[Alert]) -> Iterator[Anomaly]:
    """Report the folders that are gone or read-only. One disk may hold many, so one alert names them all."""
    causes = {alert["cause"] for alert in known}
    gone, read_only = [], []
    for name, folder in host["folders"].items():
        if _PRIMES_CAUSE.get(name, f"disk:{name}") in causes:
            continue
        if not folder["present"] or (folder["path"] in mounted and not folder["own_mount"]):
            gone.append(folder["path"])
        elif not folder["writable"] and name != "shared_ro":
            read_only.append(folder["path"])
    if gone:
        yield "mount", f"Gone, or no longer mounted: {', '.join(gone)}."
    if read_only:
        yield "read-only", f"No longer writable: {', '.join(read_only)}."
