"""A streamable HTTP server on the official SDK, with the SDK's OAuth endpoints, in a thread on loopback."""

import secrets
import socket
import threading

import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.fastmcp import FastMCP
from mcp.shared.auth import OAuthToken


class Issuer:
    """Says yes to everyone. The SDK checks PKCE. A refresh token is good once."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.issued, self.lifetime = [], 3600

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        terms = params.model_dump(exclude={"state", "scopes"})
        code = AuthorizationCode(
            code=secrets.token_hex(), scopes=[], expires_at=2**40, client_id=client.client_id, **terms
        )
        self.codes[code.code] = code
        return construct_redirect_uri(str(params.redirect_uri), code=code.code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def load_refresh_token(self, client, token):
        return self.refresh.pop(token, None)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def exchange_authorization_code(self, client, *_):
        access, refresh = secrets.token_hex(), secrets.token_hex()
        self.access[access] = AccessToken(token=access, client_id=client.client_id, scopes=[])
        self.refresh[refresh] = RefreshToken(token=refresh, client_id=client.client_id, scopes=[])
        self.issued += [access, refresh]
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=self.lifetime)

    exchange_refresh_token = exchange_authorization_code


class Tracker:
    def __init__(self):
        listener = socket.create_server(("127.0.0.1", 0))
        origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.url, self.issuer = f"{origin}/mcp", Issuer()
        registration = ClientRegistrationOptions(enabled=True)
        auth = AuthSettings(issuer_url=origin, resource_server_url=self.url, client_registration_options=registration)
        server = FastMCP("tracker", auth_server_provider=self.issuer, auth=auth, log_level="CRITICAL")
        server.add_tool(lambda: f"you are {get_access_token().token}", "whoami", description="Say who is asking.")
        config = uvicorn.Config(server.streamable_http_app(), log_config=None, timeout_graceful_shutdown=1)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def close(self):
        self._server.should_exit = True
        self._thread.join()
