"""Lists the nineteen bridges for `zoo bridges`. A name is a label: `idea` and the manual say what a bridge is."""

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
    Bridge(1, "tool-as-cap", "each tool is a method of a held CapTP reference", "R", +1),
    Bridge(2, "delegate-as-spawn", "a helper process with a part of its parent's grants", "R", +1),
    Bridge(3, "skill-as-cap-module", "skills are read-only text, listed as facts", "D", +1),
    Bridge(4, "bg-as-vat", "a helper reviews runs, and can only propose", "R", +1),
    Bridge(5, "stream-as-promise", "a model call is a promise; its text streams to a listener", "R", +1),
    Bridge(6, "rl-env-as-vat", "scored episodes on a throwaway copy of a soul", "R", +1),
    Bridge(7, "cred-as-sturdy", "Prime adds a secret to requests; no soul reads it", "R", 0),
    Bridge(8, "mcp-as-sealed", "single MCP tools by grant; tokens stay in Prime", "R", 0),
    Bridge(9, "mem-as-dataspace", "memories are files; their names are facts", "D", 0),
    Bridge(10, "session-as-snapshot", "stored conversations, and runs that can be replayed", "D", 0),
    Bridge(11, "ctx-engine-shim", "Prime briefs each turn, and publishes its sizes as a fact", "D", 0),
    Bridge(12, "cron-as-dataspace", "Prime's scheduler publishes each schedule as a fact", "D", 0),
    Bridge(13, "acp-over-captp", "an editor's ACP, translated to CapTP calls on Prime", "R+D", -1),
    Bridge(14, "gateway-as-netlayer", "chat platforms, each by a sandboxed adapter", "R+D", -1),
    Bridge(15, "approval-as-revocable", "a yes that is good once, or for a while", "R", -1),
    Bridge(16, "fs-as-cap", "files beneath granted folders", "R", -1),
    Bridge(17, "net-as-cap", "HTTP GET to granted hosts", "R", -1),
    Bridge(18, "tui-via-hoot", "a web page whose Goblins vat is compiled by Hoot", "R", -1),
    Bridge(19, "as-ap-actor", "a soul as an ActivityPub actor", "D", 0),
)
