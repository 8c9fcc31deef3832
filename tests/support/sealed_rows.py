"""Rows as `encrypt_rows` writes them, made by other people's code."""

import references
from samples import messages_of, noise

KEY = noise(32)


def sealed_elsewhere(messages, key=KEY, aad=b""):
    nonces = messages_of([12] * len(messages), "nonce")
    bodies = references.encrypt_rows(messages, "aes-gcm", key, nonces, aad)
    return [body and nonce + body for nonce, body in zip(nonces, bodies, strict=True)]
