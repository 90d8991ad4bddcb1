"""Brings an instance to life: its keys, its listener, its deliveries and its answers."""

import asyncio
import os
import socket
from base64 import b64decode, b64encode
from typing import cast

from cryptography.hazmat.primitives import serialization as der
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey, generate_private_key

from bridges.activitypub.app import Face
from bridges.activitypub.delivery import Deliveries
from bridges.activitypub.inbox import Inbox
from bridges.activitypub.instance import Instance
from bridges.activitypub.settings import SECRET_PREFIX
from bridges.host.web_server import serve_app
from identities.vault import Secrets

__all__ = ["Instance", "key_of", "serve"]

RETRY_SECONDS = 2


async def key_of(secrets: Secrets, soul: str) -> RSAPrivateKey:
    """Give an actor's signing key. It is made once, and lies in the secret store, which no soul can read."""
    if (name := f"{SECRET_PREFIX}{soul}") not in secrets:
        made = await asyncio.to_thread(generate_private_key, 65537, 2048)
        encoded = made.private_bytes(der.Encoding.DER, der.PrivateFormat.PKCS8, der.NoEncryption())
        await secrets.put(name, b64encode(encoded).decode())
    return cast(RSAPrivateKey, await asyncio.to_thread(der.load_der_private_key, b64decode(secrets[name]), None))


async def serve(instance: Instance) -> None:
    inbox = Inbox(instance)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(Deliveries(instance).serve())
        tasks.create_task(inbox.answer())
        with await _listen(instance) as listener:
            await serve_app(Face(instance, inbox).app(), listener)


async def _listen(instance: Instance) -> socket.socket:
    alerts, address = instance.alerts, instance.settings.address
    while True:
        try:
            listener = socket.create_server(address, family=socket.AF_INET6 if ":" in address[0] else socket.AF_INET)
        except OSError as error:
            where, why = instance.settings.listen, os.strerror(error.errno or 0)
            alerts.hold("activitypub", f"The fediverse cannot be served on {where}: {why}. Change activitypub.listen.")
            await asyncio.sleep(RETRY_SECONDS)
        else:
            alerts.clear("activitypub")
            return listener
