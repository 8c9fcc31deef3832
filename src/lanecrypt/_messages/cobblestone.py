"""Cobblestone (https://c2sp.org/chunked-encryption): a salt, a key commitment, then AES-GCM chunks.

Every chunk but the last holds CHUNK_SIZE bytes. The last is shorter, perhaps empty, and so marks the end.
"""

from __future__ import annotations

import hmac

from .._errors import AuthenticationError

KEY_SIZES = 16, 32
SALT_SIZE, COMMITMENT_SIZE, NONCE_SIZE, TAG_SIZE = 24, 32, 12, 16
HEADER_SIZE = SALT_SIZE + COMMITMENT_SIZE
CHUNK_SIZE = 16384
SEALED_CHUNK_SIZE = CHUNK_SIZE + TAG_SIZE
MAX_CHUNKS = 2**38


def sealed_size(size: int) -> int:
    return HEADER_SIZE + size + TAG_SIZE * (size // CHUNK_SIZE + 1)


def opened_size(size: int) -> int:
    full, rest = divmod(size - HEADER_SIZE, SEALED_CHUNK_SIZE)
    if size < HEADER_SIZE or rest < TAG_SIZE:
        raise AuthenticationError(f"no ciphertext is {size} bytes long; this one was cut short or extended")
    return CHUNK_SIZE * full + rest - TAG_SIZE


def derive(key: bytes, salt: bytes, context: bytes) -> tuple[bytes, bytes, bytes]:
    """The chunk key, the base nonce and the commitment, by HKDF-Expand with SHA-512."""
    size = len(key)
    info = b"c2sp.org/chunked-encryption@v1+AEAD_AES_%d_GCM\0" % (8 * size) + salt + context
    # hmac.digest would let another thread fork while OpenSSL holds a lock, and the child would wait for it for ever.
    material = hmac.new(key, info + b"\1", "sha512").digest()
    if size + NONCE_SIZE + COMMITMENT_SIZE > len(material):
        material += hmac.new(key, material + info + b"\2", "sha512").digest()
    rest = material[size:]
    return material[:size], rest[:NONCE_SIZE], rest[NONCE_SIZE : NONCE_SIZE + COMMITMENT_SIZE]
