"""Brings an instance to life: its keys, its listener, its deliveries and its answers."""

import asyncio
import os
import socket
from base64 import b64decode, b64encode
from collections.abc import Sequence
from typing import cast

from cryptography.hazmat.primitives import serialization as der
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey, generate_private_key

from prime.fediverse.app import Face
from prime.fediverse.courier import Courier
from prime.fediverse.inbox import Inbox
from prime.fediverse.instance import Instance
from prime.home import Roots
from prime.web_server import serve_app

__all__ = ["Instance", "keys_of", "serve"]

RETRY_SECONDS = 2


def keys_of(roots: Roots, souls: Sequence[str]) -> dict[str, RSAPrivateKey]:
    """Each is made once, and lies in the secret store, which no soul can read."""
    store, keys = roots.secret_store(), {}
    for soul in souls:
        if not (kept := store.read().get(name := f"activitypub {soul}")):
            made = generate_private_key(65537, 2048)
            kept = b64encode(made.private_bytes(der.Encoding.DER, der.PrivateFormat.PKCS8, der.NoEncryption())).decode()
            store.put(name, kept)
        keys[soul] = cast(RSAPrivateKey, der.load_der_private_key(b64decode(kept), None))
    return keys


async def serve(instance: Instance) -> None:
    inbox = Inbox(instance)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(Courier(instance).serve())
        tasks.create_task(inbox.answer())
        with await _listen(instance) as listener:
            await serve_app(Face(instance, inbox).app(), listener)


async def _listen(instance: Instance) -> socket.socket:
    alerts, address = instance.zoo.alerts, instance.settings.address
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
