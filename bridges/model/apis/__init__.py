"""Speaks the three model APIs. Each dialect says what a soul may send, and reads what comes back."""

from bridges.host.messages import Api
from bridges.model.apis.base import Dialect
from bridges.model.apis.chat import Chat
from bridges.model.apis.messages import Messages
from bridges.model.apis.responses import Responses

DIALECTS: dict[Api, Dialect] = {"chat": Chat(), "messages": Messages(), "responses": Responses()}
