"""`[gateway.PLATFORM]`: a chat platform. Its tokens are in the secret store."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from bridges.gateway.platforms import PLATFORMS
from bridges.host.private_urls import check_private
from bridges.host.table import HttpUrl, Table


class ChatSettings(Table):
    soul: str = "courier"  # Who answers a message that is no command.
    alerts: bool = True  # And approvals.
    account: str = Field("", pattern=r"^[0-9A-Za-z]{0,64}$")
    operator: str = Field("", pattern=r"^[0-9]{0,19}$")  # A Telegram user who is paired with no code.
    port: int = Field(8090, ge=1, le=65535)  # Of WhatsApp's webhook, on loopback.
    url: Annotated[HttpUrl, AfterValidator(check_private), AfterValidator(lambda url: url.rstrip("/"))] | None = None


class GatewaySettings(Table):
    discord: ChatSettings | None = None
    qq: ChatSettings | None = None
    telegram: ChatSettings | None = None
    whatsapp: ChatSettings | None = None

    @property
    def platforms(self) -> dict[str, ChatSettings]:
        return {name: chat for name, chat in self if chat}

    @model_validator(mode="after")
    def _check_accounts(self) -> Self:
        for name, chat in self.platforms.items():
            if PLATFORMS[name].account and not chat.account:
                raise ValueError(f"{name} needs `account`, which is {PLATFORMS[name].account}")
            if chat.operator and name != "telegram":
                raise ValueError(f"`operator` is for telegram alone; run `zoo gateway pair {name}`")
        return self
