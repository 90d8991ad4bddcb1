"""Calls the roll, and checks disk, memory and mounts."""

from typing import Any

from souls.work import Work

MIB = 1 << 20


def run(work: Work) -> str:
    roll, host = work.call("fleet_roll_call"), work.call("fleet_host")
    for name, answer in roll.items():
        if answer == "silent":
            work.alert(f"silent-{name}", f"{name} did not answer the roll call. See `zoo logs {name}`.")
    if (free := host["memory"]["free"] // MIB) < work.options["least_memory_mb"]:
        work.alert("memory", f"Only {free} MiB of memory are free.")
    _check_folders(work, host["folders"])

    absent = "".join(f", {name} {answer}" for name, answer in roll.items() if answer != "present")
    disk = min(folder["free"] for folder in host["folders"].values() if folder["present"]) // MIB
    lines = [
        f"Roll call: {list(roll.values()).count('present')} of {len(roll)} present{absent}.",
        f"Host: {disk:,} MiB of disk and {free:,} MiB of memory free.",
    ]
    return "\n".join([*lines, *work.alerts.values()])


def _check_folders(work: Work, folders: dict[str, dict[str, Any]]) -> None:
    mounted = set(work.memory.get("mounted", []))
    for name, folder in folders.items():
        if not folder["present"] or (name in mounted and not folder["own_mount"]):
            work.alert(f"mount-{name}", f"The folder {name} is gone, or its disk is no longer mounted.")
        elif not folder["writable"] and name != "shared_ro":
            work.alert(f"mount-{name}", f"The folder {name} has become read-only.")
        elif folder["writable"] and folder["free"] // MIB < work.options["least_disk_mb"]:
            work.alert("disk", f"Only {folder['free'] // MIB} MiB of disk are free under {name}.")
    work.memory["mounted"] = sorted(mounted | {name for name, f in folders.items() if f.get("own_mount")})
