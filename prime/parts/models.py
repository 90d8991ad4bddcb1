"""Gives the model capability its endpoints, keys, prices and budgets."""

from collections.abc import Mapping
from datetime import datetime, time, timedelta
from typing import TYPE_CHECKING, Any

from bridges.declare import Run
from bridges.model.spending import Limits, Spending
from bridges.model.upstream import Endpoint, Refused
from identities.errors import Denied, ZooError
from prime.model_keys import MODEL, NO_MODEL
from prime.part import Part
from prime.parts.keyring import Keyring

if TYPE_CHECKING:
    from prime.zoo import Zoo


class Models(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        self.spending = Spending(zoo.db, self._today, self._limits, self._alert, self._alert_overrun)

    def supplies(self) -> Mapping[str, object]:
        return {"models": self, "spending": self.spending}

    def endpoint(self, soul: str) -> Endpoint:
        model = self.zoo.settings.model_for(soul)
        if not (model.url and model.name):
            raise ZooError(NO_MODEL)
        lease = self.zoo.part(Keyring).credentials.lease(model.url, soul, MODEL)
        return Endpoint(model.url, model.name, model.max_tokens, model.stall_seconds or 300, lease)

    def rotate(self, endpoint: Endpoint, refusal: Refused) -> bool:
        return self.zoo.part(Keyring).credentials.rotate(endpoint.lease, refusal.status, refusal.retry_after)

    def cost(self, soul: str, prompt_tokens: int, completion_tokens: int) -> float:
        model = self.zoo.settings.model_for(soul)
        return (prompt_tokens * model.input_price + completion_tokens * model.output_price) / 1e6

    def streamed(self, run: Run, text: str) -> None:
        self.zoo.events.text.publish((run, text))

    def require_usable(self, soul: str) -> None:
        self.endpoint(soul)
        if not self.zoo.grants.scope(soul, "model"):
            raise Denied(f"{soul} does not hold the model; run `zoo grant {soul} model true`")
        self.spending.room(soul)

    def brief(self, run: Run, order: dict[str, Any]) -> None:
        model = self.zoo.settings.model_for(run.soul)
        order["has_model"] = bool(model.url and model.name and self.zoo.grants.scope(run.soul, "model"))

    def describe(self, status: dict[str, Any]) -> None:
        spent, settings = self.spending.by_soul(), self.zoo.settings
        for entry in status["souls"]:
            row = spent.get(entry["name"], {})
            entry["tokens_today"], entry["cost_today"] = row.get("tokens", 0), round(row.get("cost", 0), 6)
            entry["daily_tokens"] = settings.souls[entry["name"]].daily_tokens
        status["model"] = settings.model.name if settings.model.url else None
        status["tokens_today"] = sum(row["tokens"] for row in spent.values())
        status["cost_today"] = round(sum(row["cost"] for row in spent.values()), 6)
        status["daily_tokens"] = settings.budget.daily_tokens

    def reload(self) -> None:
        self.zoo.alerts.replace("budget:", {})  # The next refusal raises it again.

    async def prune(self, before: float) -> None:
        self.spending.prune()

    def _today(self) -> str:
        return self.zoo.local_time().date().isoformat()

    def _limits(self, soul: str) -> Limits:
        return Limits(self.zoo.settings.souls[soul].daily_tokens, self.zoo.settings.budget.daily_tokens)

    def _alert(self, soul: str | None, why: str) -> None:
        now = self.zoo.local_time()
        midnight = datetime.combine(now.date() + timedelta(days=1), time(), now.tzinfo)
        left_today = midnight.timestamp() - now.timestamp()
        self.zoo.alerts.hold(f"budget:{soul or 'the fleet'}", why, soul=soul, seconds=left_today)

    def _alert_overrun(self, soul: str, text: str) -> None:
        self.zoo.alerts.hold(f"usage:{soul}", text, soul=soul, seconds=86400)
