"""Gives the model capability its endpoints, keys and budgets."""

import asyncio
import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from bridges.authority.credentials import Lease
from bridges.authority.gate import Gate
from bridges.authority.grants import Grants
from bridges.host.alerts import Alerts
from bridges.host.api import Config
from bridges.host.events import Events
from bridges.host.messages import ModelAccount, ModelBriefing
from bridges.host.service import Service
from bridges.host.status import Report, SoulSpending
from bridges.model.capability import Model, ModelHost
from bridges.model.chain import ModelConfig, endpoints_of, key_headers
from bridges.model.endpoint import Endpoint
from bridges.model.faults import Cause, Fault
from bridges.model.keys import MODEL, NO_MODEL
from bridges.model.login import login_command
from bridges.model.login_flows import FLOWS
from bridges.model.meter import BYTES_PER_TOKEN
from bridges.model.spending import SMALL_BUDGET, Amount, Limits, Spending
from bridges.model.subscriptions import Subscriptions
from bridges.run import Run
from identities.secrets import Mask
from zoolib.aio import Bell
from zoolib.clock import Clock
from zoolib.database import Database
from zoolib.errors import Denied, ZooError

WARNING_SECONDS = 86400
_AS_STATUS = {Cause.KEY: 401, Cause.CREDIT: 401, Cause.RATE: 429}  # For how long a key of a pool then rests.


@dataclass(eq=False)
class Models(Service, ModelHost):
    settings: Config[ModelConfig]
    db: Database
    local_time: Callable[[], datetime]
    events: Events
    alerts: Alerts
    mask: Mask
    grants: Grants
    gate: Gate
    subscriptions: Subscriptions
    clock: Clock

    def __post_init__(self) -> None:
        self.spending = Spending(self.db, self._today, self._limits, self._alert)
        self._endpoints: dict[str, tuple[date, list[Endpoint]]] = {}  # By soul. Prices change by the day.
        self.capability = Model(self, self.spending, self.clock, self.mask)
        self._reloaded = Bell()
        self._looking_up = asyncio.Lock()

    async def endpoints(self, soul: str) -> list[Endpoint]:
        today, settings = self.local_time().date(), self.settings()
        day, endpoints = self._endpoints.get(soul, (None, []))
        if day != today:
            self._require_set(soul)
            async with self._looking_up:  # So that ten souls cost one look.
                endpoints = await asyncio.to_thread(endpoints_of, settings, soul)
            if settings is self.settings():
                self._endpoints[soul] = today, endpoints
        return endpoints

    async def authorize(self, soul: str, endpoint: Endpoint) -> tuple[Lease, Mapping[str, str]]:
        lease = self.subscriptions.credentials.lease(endpoint.url, soul, MODEL)
        if (flow := FLOWS.get(endpoint.listing.provider)) and not lease.secret:
            raise Fault(Cause.SIGN_IN, f"{soul} is not signed in to {flow.title}; run {login_command(flow)}")
        signed_in = await self.subscriptions.sign_ins.authorize(lease, endpoint.proxy)
        return signed_in or (lease, key_headers(endpoint, lease.secret))

    async def replace_key(self, endpoint: Endpoint, lease: Lease, fault: Fault) -> bool:
        if (is_renewable := self.subscriptions.sign_ins.report(lease, fault)) is not None:
            return is_renewable
        return self.subscriptions.credentials.rotate(lease, _AS_STATUS.get(fault.cause, 0), fault.retry_after)

    def timeout_seconds(self, soul: str) -> float:
        souls = self.settings().souls
        return souls[soul].timeout_seconds if soul in souls else 0

    def streamed(self, run: Run, text: str) -> None:
        self.events.text.publish((run, text))

    def warn(self, kind: str, soul: str, text: str | None) -> None:
        if text is None:
            self.alerts.clear(f"{kind}:{soul}")
        else:
            self.alerts.hold(f"{kind}:{soul}", self.mask(text), soul=soul, seconds=WARNING_SECONDS)

    def require_usable(self, soul: str) -> None:
        self._require_set(soul)
        if not self.grants.scope(soul, "model"):
            raise Denied(f"{soul} does not hold the model; run `zoo grant {soul} model true`")
        self.spending.room(soul)

    def require_for_question(self, soul: str) -> None:
        """Check as `require_usable` does, and audit the denial that the soul's call would meet."""
        self.gate.note_if_lacking(soul, "model", "model_complete")
        self.require_usable(soul)

    async def briefing(self, soul: str) -> ModelBriefing:
        """Return what a turn must know to fit and shape its requests.

        `affordable` allows for a call that has to reserve a token for each byte.
        """
        limits = self._limits(soul)
        daily = min(limits.soul.tokens, limits.fleet.tokens)
        return {
            "model": await self.capability.shape(soul),
            "context_tokens": self.settings().learning.context_tokens,
            "affordable": daily * 3 // 4 * (BYTES_PER_TOKEN if daily < SMALL_BUDGET else 1),
        }

    async def account(self, soul: str) -> ModelAccount:
        """Say where the cost of the soul's calls comes from, and why a fallback answers if one does."""
        endpoints, answering = await self.endpoints(soul), await self.capability.shape(soul)
        endpoint = next((each for each in endpoints if each.id == answering["id"]), endpoints[0])
        source = "settings" if endpoint.prices else "list" if endpoint.listing.prices else None
        alerts = {alert["cause"]: alert["text"] for alert in self.alerts.open()}
        return {"prices": source or ("free" if endpoint.is_free else None), "fallback": alerts.get(f"fallback:{soul}")}

    async def still_out(self, souls: Sequence[str], seconds: float) -> set[str]:
        """Probe the models of these souls, and give the souls whose outage goes on. No call is made without a grant."""
        holders = [soul for soul in souls if soul in self.settings().fleet and self.is_held_by(soul)]
        return await self.capability.still_out(holders, seconds)

    def budget_terms(self, soul: str) -> str:
        """Give a digest of what decides whether a call fits the budgets: the day, the limits and the model."""
        terms = f"{self.spending.day()} {self._limits(soul)} {self.settings().model_for(soul).model_dump_json()}"
        return hashlib.sha256(terms.encode()).hexdigest()[:16]

    def forget(self) -> None:
        self._endpoints = {}
        self.capability.forget()

    def is_held_by(self, soul: str) -> bool:
        return bool(self.settings().model_for(soul).is_set and self.grants.scope(soul, "model"))

    def spent_today(self) -> dict[str, SoulSpending]:
        spent = self.spending.by_soul()
        return {
            name: {
                "tokens_today": spent[name]["tokens"] if name in spent else 0,
                "cost_today": round(spent[name]["cost"], 6) if name in spent else 0,
                "daily_tokens": soul.daily_tokens,
                "daily_cost": soul.daily_cost,
            }
            for name, soul in self.settings().fleet.items()
        }

    def report(self) -> Report:
        spent, settings = self.spending.by_soul().values(), self.settings()
        return {
            "model": settings.model.name if settings.model.is_set else None,
            "tokens_today": sum(row["tokens"] for row in spent),
            "cost_today": round(sum(row["cost"] for row in spent), 6),
            "daily_tokens": settings.budget.daily_tokens,
            "daily_cost": settings.budget.daily_cost,
        }

    def configure(self) -> None:
        self.forget()
        self._reloaded.ring()
        for kind in ("budget", "fallback", "window"):  # The next call raises it again.
            self.alerts.replace(f"{kind}:", {})

    async def serve(self) -> None:
        """Look each model up ahead of its first turn, and raise an alert for one that cannot be."""
        while True:
            faults = {}
            for soul in list(self.settings().fleet):
                try:
                    if soul in self.settings().fleet and self.settings().model_for(soul).is_set:
                        await self.endpoints(soul)
                except ZooError as error:
                    faults["setting"] = f"{soul} has no model to call: {error}"
            self.alerts.replace("model:", faults)
            await self._reloaded.wait()

    async def prune(self, before: float) -> None:
        self.spending.prune()

    def _require_set(self, soul: str) -> None:
        if not self.settings().model_for(soul).is_set:
            raise ZooError(NO_MODEL)

    def _today(self) -> str:
        return self.local_time().date().isoformat()

    def _limits(self, soul: str) -> Limits:
        own, fleet = self.settings().souls[soul], self.settings().budget
        return Limits(Amount(own.daily_tokens, own.daily_cost), Amount(fleet.daily_tokens, fleet.daily_cost))

    def _alert(self, soul: str | None, why: str) -> None:
        now = self.local_time()
        midnight = datetime.combine(now.date() + timedelta(days=1), time(), now.tzinfo)
        left_today = midnight.timestamp() - now.timestamp()
        self.alerts.hold(f"budget:{soul or 'the fleet'}", why, soul=soul, seconds=left_today)
