"""Checks the records that reach a soul, which are the manifests. Prime checks each one that it reads or writes."""

from bridges.learning.records import fault_in
from souls.hooks.state import TurnState
from zoolib.errors import ZooError
from zoolib.text import one_line
from zoolib.yaml_text import parse_yaml


def before(state: TurnState) -> None:
    faults = {path: _fault(text) for path, text in state.known["manifests"].items()}
    warnings = [one_line(f"{path} breaks its schema: {fault}", 300) for path, fault in faults.items() if fault]
    if warnings and state.known["strict"]:
        raise ZooError(f"{warnings[0]} (FLEET_HOOKS_SPEC_STRICT is set)")
    state.report["warnings"] = warnings


def _fault(untrusted: str) -> str | None:
    try:
        return fault_in("manifest", parse_yaml(untrusted))
    except ZooError as error:
        return f"it is {error}"
