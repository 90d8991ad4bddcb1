"""Chooses who gets a signal, and who gets its response. No I/O."""

from collections.abc import Callable, Mapping

from bridges.peers.envelope import holder, peer_of
from bus.delivery import Kind
from bus.signal import BROADCAST, LOCAL, NAME, Signal
from prime.settings.schema import SoulSettings


def routes_of(signal: Signal, fleet: Mapping[str, SoulSettings], may_reach: Callable[[str], bool]) -> dict[str, Kind]:
    """Choose the souls that get a signal.

    A broadcast goes to the souls that listen for its type. A request has one response, so one receiver.
    """
    receivers = [signal.to] if signal.to in fleet else []
    if signal.to == BROADCAST:
        receivers = list(filter(may_reach, listeners_of(signal, fleet)))
    if signal.type == "request":
        return dict.fromkeys(receivers[:1], "duty" if signal.data.get("duty") is True else "question")
    is_answer = signal.type == "response" and signal.to != BROADCAST and signal.principal in fleet
    return dict.fromkeys(receivers, "answer" if is_answer else "notice")


def listeners_of(signal: Signal, fleet: Mapping[str, SoulSettings]) -> list[str]:
    return [name for name, soul in fleet.items() if signal.type in soul.listens and name != signal.principal]


def return_address(request: Signal) -> str:
    """Say where a request's response goes.

    A dropped file may claim any sender, but only a peer's own request is answered across its link.
    """
    if request.principal == holder(peer_of(request.sender)) and peer_of(request.sender):
        return request.sender
    return request.sender if NAME.fullmatch(request.sender) and request.sender != BROADCAST else LOCAL
