"""Stand-ins for the OAuth servers of Nous Portal and ChatGPT, after RFC 8628 and H:hermes_cli/auth.py.

A refresh token works once. A second use revokes the whole sign-in, as it does at the real ones.
"""

import json
import secrets
import threading
import time
from urllib.parse import parse_qsl

from tests.support.providers.script import Raw
from tests.support.providers.table import access_token


def _json(status, **body):
    return Raw(status, json.dumps(body))


class _Issuer:
    """It adds its routes to `server`, and sets the key of `provider` to the newest access token.

    A test may set `lifetime`, put answers in `faults` for the next renewals, and clear `proceed` to hold a renewal back
    after its token has been spent.
    """

    def __init__(self, server, provider):
        self.provider, self.url = provider, f"http://127.0.0.1:{server.server_port}"
        self.lifetime, self.pending_polls, self.denies = 3600, 0, False
        self.faults, self.issued, self.renewals, self.reuses = [], [], 0, 0
        self.refresh, self.spent = None, set()
        self.proceed, self._lock = threading.Event(), threading.Lock()
        self.proceed.set()
        server.routes |= self.routes()

    def revoke_access(self):
        self.provider.key = "revoked"

    def end(self):
        self.refresh = None
        self.revoke_access()

    def _form(self, request):
        is_form = request.headers.get_content_type() == "application/x-www-form-urlencoded"
        form = dict(parse_qsl(request.raw.decode())) if is_form else {}
        return form if form.get("client_id") == self.client_id else {}

    def _is_pending(self):
        self.pending_polls -= 1
        return self.pending_polls >= 0

    def _issue(self):
        access = access_token(exp=int(time.time()) + self.lifetime, jti=secrets.token_hex(8), **self.claims())
        self.provider.key, self.refresh = access, f"rt-{secrets.token_hex(16)}"
        self.issued += [access, self.refresh]
        return _json(200, access_token=access, refresh_token=self.refresh, expires_in=self.lifetime)

    def _renew(self, token):
        with self._lock:
            if self.faults:
                return self.faults.pop(0)
            if token in self.spent:
                self.reuses += 1
                self.end()
                return self.refusal("refresh_token_reused")
            if not token or token != self.refresh:
                return self.refusal("invalid_grant")
            self.spent.add(token)
            self.renewals += 1
            answer = self._issue()
        assert self.proceed.wait(60)
        return answer


class NousPortal(_Issuer):
    client_id = "hermes-cli"

    def routes(self):
        return {"POST /api/oauth/device/code": self._device, "POST /api/oauth/token": self._token}

    def claims(self):
        return {"scope": "inference:invoke"}

    def refusal(self, code):
        return _json(400, error=code, error_description="Refused.")

    def _device(self, request):
        if self._form(request).get("scope") != "inference:invoke":
            return self.refusal("invalid_scope")
        pages = {
            "verification_uri": f"{self.url}/device",
            "verification_uri_complete": f"{self.url}/device?c=WXYZ-1234",
        }
        return _json(200, device_code="the-device", user_code="WXYZ-1234", expires_in=600, interval=1, **pages)

    def _token(self, request):
        form = self._form(request)
        if form.get("grant_type") == "refresh_token":
            return self._renew(request.headers["x-nous-refresh-token"])
        is_device = form.get("grant_type") == "urn:ietf:params:oauth:grant-type:device_code"
        if not is_device or form.get("device_code") != "the-device":
            return self.refusal("invalid_request")
        if self._is_pending():
            return self.refusal("authorization_pending")
        return self.refusal("access_denied") if self.denies else self._issue()


class OpenAIAuth(_Issuer):
    client_id = "app_EMoamEEZ73f0CkXaXp7hrann"
    _codes = (("device_auth_id", "the-device"), ("user_code", "WXYZ-1234"))

    def routes(self):
        return {
            "POST /api/accounts/deviceauth/usercode": self._device,
            "POST /api/accounts/deviceauth/token": self._poll,
            "POST /oauth/token": self._token,
        }

    def claims(self):
        return {"https://api.openai.com/auth": {"chatgpt_account_id": self.provider.account}}

    def refusal(self, code):
        return _json(401, error={"message": "Refused.", "type": "invalid_request_error", "code": code})

    def _body(self, request):
        return json.loads(request.raw) if request.headers.get_content_type() == "application/json" else {}

    def _device(self, request):
        is_known = self._body(request) == {"client_id": self.client_id}
        return _json(200, interval="1", **dict(self._codes)) if is_known else self.refusal("invalid_client")

    def _poll(self, request):
        if self._body(request) != dict(self._codes) or self.denies:
            return _json(400, error={"code": "access_denied"})
        if self._is_pending():
            return _json(403, error={"code": "deviceauth_authorization_unknown"})
        return _json(200, authorization_code="the-code", code_verifier="the-verifier")

    def _token(self, request):
        form = self._form(request)
        if form.get("grant_type") == "refresh_token":
            return self._renew(form.get("refresh_token"))
        wanted = {"grant_type": "authorization_code", "code": "the-code", "code_verifier": "the-verifier"}
        wanted |= {"client_id": self.client_id, "redirect_uri": f"{self.url}/deviceauth/callback"}
        return self._issue() if form == wanted else self.refusal("invalid_grant")


ISSUERS = {"nous": NousPortal, "chatgpt": OpenAIAuth}
