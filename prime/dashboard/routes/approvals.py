"""The calls that wait for the operator, and those lately decided."""

from typing import TypedDict

from bridges.authority.approvals import Approvals
from bridges.host.authority import Approval
from prime.control.api import ApprovalApi
from prime.dashboard.routing import Reader, Routes
from zoolib.clock import Clock

routes = Routes(ApprovalApi.approve, ApprovalApi.deny, ApprovalApi.edit_approval)


class ApprovalLists(TypedDict):
    pending: list[Approval]
    decided: list[Approval]


@routes.query
def approvals(zoo: Reader) -> ApprovalLists:
    store = Approvals(zoo.db, Clock())
    return {"pending": store.in_state("pending"), "decided": store.decided(20)}
