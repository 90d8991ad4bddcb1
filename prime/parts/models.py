"""Gives the model capability its endpoints, keys and budgets."""

import asyncio
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from typing import TYPE_CHECKING, Any, cast

from bridges.credentials import Lease
from bridges.declare import Run
from bridges.model import Model
from bridges.model.endpoint import CHATGPT, Endpoint, is_local
from bridges.model.faults import Cause, Fault
from bridges.model.meter import BYTES_PER_TOKEN
from bridges.model.spending import SMALL_BUDGET, Amount, Limits, Spending
from identities.errors import Denied, ZooError
from prime.model_endpoints import endpoints_of, key_headers
from prime.model_keys import MODEL, NO_MODEL
from prime.part import Part
from prime.parts.keyring import Keyring
from prime.parts.subscriptions import Subscriptions
from prime.settings.sections.learning import Learning
from prime.tasks import Bell

if TYPE_CHECKING:
    from prime.zoo import Zoo

WARNING_SECONDS = 86400
_AS_STATUS = {Cause.KEY: 401, Cause.CREDIT: 401, Cause.RATE: 429}  # For how long a key of a pool then rests.


class Models(Part):
    def __init__(self, zoo: "Zoo") -> None:
        super().__init__(zoo)
        self.spending = Spending(zoo.db, self._today, self._limits, self._alert)
        self._endpoints: dict[str, tuple[date, list[Endpoint]]] = {}  # By soul. Prices change by the day.
        self._reloaded = Bell()
        self._looking_up = asyncio.Lock()

    def supplies(self) -> Mapping[str, object]:
        return {"models": self, "spending": self.spending}

    async def endpoints(self, soul: str) -> list[Endpoint]:
        today, settings = self.zoo.local_time().date(), self.zoo.settings
        day, endpoints = self._endpoints.get(soul, (None, []))
        if day != today:
            self._require_set(soul)
            async with self._looking_up:  # So that ten souls cost one look.
                endpoints = await asyncio.to_thread(endpoints_of, settings, soul)
            if settings is self.zoo.settings:
                self._endpoints[soul] = today, endpoints
        return endpoints

    async def authorize(self, soul: str, endpoint: Endpoint) -> tuple[Lease, Mapping[str, str]]:
        lease = self.zoo.part(Keyring).credentials.lease(endpoint.url, soul, MODEL)
        signed_in = await self.zoo.part(Subscriptions).sign_ins.authorize(lease, endpoint.proxy)
        return signed_in or (lease, key_headers(endpoint, lease.secret))

    async def replace_key(self, endpoint: Endpoint, lease: Lease, fault: Fault) -> bool:
        if (is_renewable := self.zoo.part(Subscriptions).sign_ins.report(lease, fault)) is not None:
            return is_renewable
        return self.zoo.part(Keyring).credentials.rotate(lease, _AS_STATUS.get(fault.cause, 0), fault.retry_after)

    def streamed(self, run: Run, text: str) -> None:
        self.zoo.events.text.publish((run, text))

    def warn(self, kind: str, soul: str, text: str | None) -> None:
        if text is None:
            self.zoo.alerts.clear(f"{kind}:{soul}")
        else:
            self.zoo.alerts.hold(f"{kind}:{soul}", self.zoo.mask(text), soul=soul, seconds=WARNING_SECONDS)

    def require_usable(self, soul: str) -> None:
        self._require_set(soul)
        if not self.zoo.grants.scope(soul, "model"):
            raise Denied(f"{soul} does not hold the model; run `zoo grant {soul} model true`")
        self.spending.room(soul)

    async def briefing(self, soul: str) -> dict[str, object]:
        """What a turn must know to fit and shape its requests. A call may have to reserve a token for each byte."""
        limits = self._limits(soul)
        daily = min(limits.soul.tokens, limits.fleet.tokens)
        return {
            "model": await self._capability.shape(soul),
            "context_tokens": self.zoo.settings.section(Learning).context_tokens,
            "affordable": daily * 3 // 4 * (BYTES_PER_TOKEN if daily < SMALL_BUDGET else 1),
        }

    async def account(self, soul: str) -> dict[str, object]:
        """Where the cost of the soul's calls comes from, and why a fallback answers, if one does."""
        endpoints, answering = await self.endpoints(soul), await self._capability.shape(soul)
        endpoint = next((each for each in endpoints if each.id == answering["id"]), endpoints[0])
        source = "settings" if endpoint.prices else "list" if endpoint.listing.prices else None
        is_free = endpoint.listing.provider == CHATGPT or (endpoint.is_self_hosted and is_local(endpoint.url))
        alerts = {alert["cause"]: alert["text"] for alert in self.zoo.alerts.open()}
        return {"prices": source or ("free" if is_free else None), "fallback": alerts.get(f"fallback:{soul}")}

    def forget(self) -> None:
        self._endpoints = {}
        self._capability.forget()

    def brief(self, run: Run, order: dict[str, Any]) -> None:
        is_set = self.zoo.settings.model_for(run.soul).is_set
        order["has_model"] = bool(is_set and self.zoo.grants.scope(run.soul, "model"))

    def describe(self, status: dict[str, Any]) -> None:
        spent, settings = self.spending.by_soul(), self.zoo.settings
        for entry in status["souls"]:
            row, soul = spent.get(entry["name"], {}), settings.souls[entry["name"]]
            entry["tokens_today"], entry["cost_today"] = row.get("tokens", 0), round(row.get("cost", 0), 6)
            entry["daily_tokens"], entry["daily_cost"] = soul.daily_tokens, soul.daily_cost
        status["model"] = settings.model.name if settings.model.is_set else None
        status["tokens_today"] = sum(row["tokens"] for row in spent.values())
        status["cost_today"] = round(sum(row["cost"] for row in spent.values()), 6)
        status["daily_tokens"], status["daily_cost"] = settings.budget.daily_tokens, settings.budget.daily_cost

    def reload(self) -> None:
        self.forget()
        self._reloaded.ring()
        for kind in ("budget", "fallback", "window"):  # The next call raises it again.
            self.zoo.alerts.replace(f"{kind}:", {})

    async def serve(self) -> None:
        """Look each model up ahead of its first turn, and raise an alert for one that cannot be."""
        while True:
            faults = {}
            for soul in list(self.zoo.settings.fleet):
                try:
                    if soul in self.zoo.settings.fleet and self.zoo.settings.model_for(soul).is_set:
                        await self.endpoints(soul)
                except ZooError as error:
                    faults["setting"] = f"{soul} has no model to call: {error}"
            self.zoo.alerts.replace("model:", faults)
            await self._reloaded.wait()

    async def prune(self, before: float) -> None:
        self.spending.prune()

    @property
    def _capability(self) -> Model:
        return cast(Model, self.zoo.gate.capabilities[Model.key])

    def _require_set(self, soul: str) -> None:
        if not self.zoo.settings.model_for(soul).is_set:
            raise ZooError(NO_MODEL)

    def _today(self) -> str:
        return self.zoo.local_time().date().isoformat()

    def _limits(self, soul: str) -> Limits:
        own, fleet = self.zoo.settings.souls[soul], self.zoo.settings.budget
        return Limits(Amount(own.daily_tokens, own.daily_cost), Amount(fleet.daily_tokens, fleet.daily_cost))

    def _alert(self, soul: str | None, why: str) -> None:
        now = self.zoo.local_time()
        midnight = datetime.combine(now.date() + timedelta(days=1), time(), now.tzinfo)
        left_today = midnight.timestamp() - now.timestamp()
        self.zoo.alerts.hold(f"budget:{soul or 'the fleet'}", why, soul=soul, seconds=left_today)
