"""The nineteen bridges, as `zoo bridges` lists them."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Bridge:
    number: int
    name: str
    idea: str
    shape: Literal["R", "D", "R+D"]
    polarity: Literal[-1, 0, 1]


BRIDGES = (
    Bridge(1, "tool-as-cap", "each tool is a method of a held reference", "R", +1),
    Bridge(2, "delegate-as-spawn", "spawn with a subset of capabilities", "R", +1),
    Bridge(3, "skill-as-cap-module", "skills as assertions", "D", +1),
    Bridge(4, "bg-as-vat", "isolated background reviewer", "R", +1),
    Bridge(5, "stream-as-promise", "a reply streams until done or revoked", "R", +1),
    Bridge(6, "rl-env-as-vat", "environment as a vat", "R", +1),
    Bridge(7, "cred-as-sturdy", "a secret is used through a reference, never read", "R", 0),
    Bridge(8, "mcp-as-sealed", "tokens stay sealed; calls are counted", "R", 0),
    Bridge(9, "mem-as-dataspace", "memory facts with observers", "D", 0),
    Bridge(10, "session-as-snapshot", "event log and checkpoint", "D", 0),
    Bridge(11, "ctx-engine-shim", "observers of context facts", "D", 0),
    Bridge(12, "cron-as-dataspace", "scheduled facts", "D", 0),
    Bridge(13, "acp-over-captp", "calls and a registry", "R+D", -1),
    Bridge(14, "gateway-as-netlayer", "netlayer and presence", "R+D", -1),
    Bridge(15, "approval-as-revocable", "a yes that is good once, or for a while", "R", -1),
    Bridge(16, "fs-as-cap", "one-directory capability", "R", -1),
    Bridge(17, "net-as-cap", "host-list capability", "R", -1),
    Bridge(18, "tui-via-hoot", "a vat in the browser", "R", -1),
    Bridge(19, "as-ap-actor", "ActivityPub actor", "D", 0),
)
