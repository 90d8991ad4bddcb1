"""Information flow for a gate that stands outside a Zoo."""

from bridges.flow.service import Flow
from bridges.flow.store import FlowStore


def flow_for(db, clock, grants):
    return Flow(FlowStore(db), clock, lambda soul: grants.scope(soul, "trusted"), lambda soul: {})
