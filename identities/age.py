"""Parses the public keys to which backups are encrypted."""

import pyrage


def parse_recipient(text: str) -> object:
    kind = pyrage.ssh if text.strip().startswith("ssh-") else pyrage.x25519
    try:
        return kind.Recipient.from_str(text.strip())
    except pyrage.RecipientError:
        raise ValueError("expected a public key: age1… from age-keygen, ssh-ed25519 … or ssh-rsa …") from None
