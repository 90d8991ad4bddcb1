"""A message can wait on a relay or a platform. What the operator wrote long ago must not decide today's matters."""

from typing import TYPE_CHECKING

from identities.errors import ZooError
from identities.text import one_line
from prime.dm_commands import Order

if TYPE_CHECKING:
    from prime.zoo import Zoo

FRESH_SECONDS = 86400
SKEW_SECONDS = 300


def require_fresh(zoo: "Zoo", text: str, written: float, order: Order | None = None) -> None:
    if written < zoo.clock.now() - FRESH_SECONDS:
        raise ZooError(f"{one_line(text, 80)!r} is more than a day old; send it again if it still holds")
    # Numbers are used again after a restore, so an old yes must not fit a new question.
    if order and "id" in order.params and zoo.approvals.get(order.params["id"])["asked"] > written + SKEW_SECONDS:
        raise ZooError(f"that was written before approval {order.params['id']} was asked for")
