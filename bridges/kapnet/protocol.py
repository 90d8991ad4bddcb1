"""The results that a daemon gives on kapnet.sock. kapnetd builds them, and the client validates them."""

from pydantic import BaseModel, ConfigDict

from bridges.host.messages import Json
from bridges.kapnet.api import BestKnot
from bridges.kapnet.braid import Mark

PROTOCOL = "zoo-kapnet/1"
MAX_LINE = 1 << 20


class Answer(BaseModel):
    model_config = ConfigDict(defer_build=True)


class KnotAnswer(Answer):
    id: str
    work: int
    txxms: int
    height: int

    def as_json(self) -> BestKnot:
        return {"id": self.id, "work": self.work, "txxms": self.txxms, "height": self.height}


class StatusAnswer(Answer):
    txxms: int
    orphans: int
    tips: list[str]
    knot: KnotAnswer | None
    digest: str


class SubmitAnswer(Answer):
    id: str
    state: str


class MineAnswer(Answer):
    tags: list[list[str]]
    created_at: int


class FollowAnswer(Answer):
    events: list[object]
    mark: Mark


class GossipAnswer(Answer):
    message: Json  # Only daemons read it.
    agrees: bool
    doubted: bool  # The braids agree, but the peer has not heard so.
    progress: list[object]  # It changes whenever either side has read further.
