"""What each soul's latest prompt was made of, as a fact. The engine that fills the prompt is `souls.context`."""

from collections.abc import Mapping
from typing import Any

from bridges.dataspace.space import Fact
from bridges.declare import Bridge, Run

BRIDGE = Bridge(11, "ctx-engine-shim", "observers of context facts", "D", 0)


def context_fact(run: Run, briefing: Mapping[str, Any]) -> Fact:
    sizes = {name: len(briefing[name]) for name in ("history", "hot", "related", "memories", "facts")}
    is_compacted = any("digest" in message for message in briefing["history"][:1])
    return {"kind": "context", "soul": run.soul, "thread": run.thread, "compacted": is_compacted, **sizes}
