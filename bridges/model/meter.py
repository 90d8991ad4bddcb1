"""Works out what one try is charged, from what the provider reported and what Prime saw. It does no I/O."""

from dataclasses import dataclass, replace
from enum import Enum, auto

from bridges.model.apis.base import Reply
from bridges.model.prices import Prices, Usage
from bridges.model.spending import Amount, Reservation

BYTES_PER_TOKEN = 3  # Cautious for prose; the estimate, which counts when the provider reports nothing.
MOST_BYTES_PER_TOKEN = 8  # A report below this is not believed.


class End(Enum):
    REFUSED = auto()  # By a fault of the provider's, or of the way there.
    ANSWERED = auto()
    ABANDONED = auto()  # By us, while the provider may have been at work.


@dataclass(frozen=True)
class Bill:
    usage: Usage
    reported: Amount
    charged: Amount


def bill(reservation: Reservation, prompt_bytes: int, reply: Reply, end: End, prices: Prices, is_set: bool) -> Bill:
    """Price one try. The provider's own bill counts, unless the prices are the operator's (`is_set`)."""
    need, said = reservation.need, reply.usage or Usage()
    if end is End.REFUSED and not (reply.size or said.prompt):
        return Bill(said, Amount(), Amount())
    written = min(-(-reply.size // BYTES_PER_TOKEN), reservation.reply)
    usage = said if said.prompt else replace(said, fresh=need.prompt)
    usage = replace(usage, output=said.output if said.output and reply.finish else max(said.output, written))
    unreported = (prompt_bytes + reply.size) // MOST_BYTES_PER_TOKEN - usage.prompt - usage.output
    believed = replace(usage, fresh=usage.fresh + max(0, unreported))
    if end is End.ABANDONED and not said.prompt:  # A soul can bring this about, so it counts at its worst.
        believed = Usage(fresh=max(need.most, need.prompt), output=min(reply.size, reservation.reply))

    def amount(of: Usage) -> Amount:
        return Amount(prices.tokens(of), prices.cost(of) if is_set or said.bill is None else said.bill)

    return Bill(usage, amount(usage), amount(believed))
