"""Keeps a subscription's tokens in the secret store.

Each is a credential of its own, so each is masked and goes to one host. The access token takes the place of an API key
for the inference host, and the refresh token goes only to the server that issued it.
"""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from bridges.authority.credentials import Credential, Lease, credential_of, pools_in
from bridges.host.messages import Json
from bridges.model.login_flows import FLOWS, Flow, Tokens


def secret_name(flow: Flow) -> str:
    """Name a sign-in as `zoo secrets list` shows it. No secret that the operator names has a space."""
    return f"{flow.name} sign-in"


@dataclass(frozen=True)
class SignIn:
    flow: Flow
    origin: str  # Of the inference host.
    issuer: str
    soul: str  # Empty for the fleet's.
    tokens: Tokens

    @classmethod
    def behind(cls, lease: Lease, secrets: Mapping[str, str]) -> Self | None:
        """Return the sign-in that a model's lease comes from, as it now stands, or None for an API key."""
        access = lease.credential
        flow = next((flow for flow in FLOWS.values() if access and access.name == secret_name(flow)), None)
        if access is None or flow is None:
            return None
        pools = pools_in(secrets)
        for other, (refresh, *_) in pools.items():
            if access in pools and (other.cap, other.soul) == (f"renew {access.origin}", access.soul):
                return cls(flow, access.origin, other.origin, access.soul, Tokens(pools[access][0], refresh))
        return None

    @property
    def lease(self) -> Lease:
        return Lease(Credential(secret_name(self.flow), self.origin, "model", self.soul), self.tokens.access)

    @property
    def headers(self) -> dict[str, str]:
        """Return the headers of a call to the model."""
        return self.lease.headers | self.flow.headers(self.claims)

    @property
    def claims(self) -> Json:
        """Decode the claims of the access token, a JWT. Only the provider needs to check its signature."""
        try:
            found = json.loads(base64.urlsafe_b64decode(self.tokens.access.split(".")[1] + "=="))
        except (IndexError, ValueError, RecursionError):
            return {}
        return found if isinstance(found, dict) else {}

    def expires_by(self, time: float) -> bool:
        expiry = self.claims.get("exp")
        return isinstance(expiry, int | float) and expiry <= time

    def stored_in(self, secrets: Mapping[str, str]) -> dict[str, str]:
        """Return the secrets with these tokens in place of the earlier key or sign-in for that host and soul."""
        name = secret_name(self.flow)
        access = Credential(name, self.origin, "model", self.soul)
        refresh = Credential(name, self.issuer, f"renew {self.origin}", self.soul)

        def is_replaced(other: Credential | None) -> bool:
            return bool(other and (other.place == access.place or (other.cap, other.soul) == (refresh.cap, self.soul)))

        kept = {entry: secret for entry, secret in secrets.items() if not is_replaced(credential_of(entry))}
        return kept | access.entries([self.tokens.access]) | refresh.entries([self.tokens.refresh])
