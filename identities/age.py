"""The public keys to which backups are encrypted."""

from typing import Any

import pyrage


def parse_recipient(text: str) -> Any:
    kind = pyrage.ssh if text.strip().startswith("ssh-") else pyrage.x25519
    try:
        return kind.Recipient.from_str(text.strip())
    except pyrage.RecipientError:
        raise ValueError("expected a public key: age1… from age-keygen, ssh-ed25519 … or ssh-rsa …") from None
