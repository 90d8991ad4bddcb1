"""Information flow for a gate that stands outside a Zoo."""

from types import SimpleNamespace

from bridges.flow.service import Flow
from bridges.flow.store import FlowStore
from zoolib.clock import Clock


def flow_for(db, clock, grants):
    return Flow(FlowStore(db), clock, lambda soul: grants.scope(soul, "trusted"), lambda soul: {})


def bare_flow():
    """For a capability that is called with no gate. It trusts nobody, and keeps nothing."""
    return Flow(SimpleNamespace(add_links=lambda *_: None), Clock(), lambda soul: [], lambda soul: {})
