"""Cobblestone (https://c2sp.org/chunked-encryption): a salt, a key commitment, then AES-GCM chunks."""

from __future__ import annotations

import hmac
import os

from .._age.armor import Peek, is_armored
from .._age.header import INTRO
from .._algorithms.gcm.aead import BY_KEY_SIZE
from .._errors import NEEDS_AGE_KEY, NEEDS_OPENSSL, AuthenticationError
from .._interop.arrays.data import on_host
from .._keys import key_memory
from .age import SALTED
from .chunked import Format, Framing, Payload

KEY_SIZES = 16, 32
SALT_SIZE, COMMITMENT_SIZE, NONCE_SIZE = 24, 32, 12
HEADER_SIZE = SALT_SIZE + COMMITMENT_SIZE
FRAMING = Framing(HEADER_SIZE, chunk_size=16 << 10, tag_size=16, flags_last=False, most_chunks=2**38)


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


def context_bytes(context: object) -> bytes:
    if not isinstance(context, str):
        return on_host(context, "context").array().tobytes()
    try:
        return context.encode()
    except UnicodeEncodeError:
        raise ValueError("context has a lone surrogate, so it has no UTF-8") from None


class Cobblestone(Format):
    lead = HEADER_SIZE

    def __init__(self, key: object, context: object) -> None:
        self._key = key if type(key) is bytes else key_memory(key).array().tobytes()
        self._context = context if type(context) is bytes else context_bytes(context)
        if (size := len(self._key)) not in KEY_SIZES:
            hint = "if it is hex, decode it with bytes.fromhex()" if size == 64 else "make one with generate_key()"
            raise ValueError(f"a key is 16 or 32 random bytes, but this one is {size}; {hint}")
        self.aead = BY_KEY_SIZE[size]

    def begin(self) -> Payload:
        salt = os.urandom(SALT_SIZE)
        key, nonce, commitment = derive(self._key, salt, self._context)
        return Payload(salt + commitment, FRAMING, self.aead, key, nonce)

    def header_of(self, start: bytes, peek: Peek) -> bytes:
        """A random salt starts like another format less often than once in 2^63."""
        if (header := start[:HEADER_SIZE]).startswith(SALTED):
            raise AuthenticationError(NEEDS_OPENSSL)
        if header.startswith(INTRO) or is_armored(header):
            raise AuthenticationError(NEEDS_AGE_KEY)
        if len(header) < HEADER_SIZE:
            raise AuthenticationError(f"no ciphertext is {len(header)} bytes long; this one was cut short")
        return header

    def framing_after(self, header: bytes) -> Framing:
        return FRAMING

    def open(self, header: bytes) -> Payload:
        key, nonce, commitment = derive(self._key, header[:SALT_SIZE], self._context)
        if not hmac.compare_digest(commitment, header[SALT_SIZE:]):
            raise AuthenticationError("the key or the context is wrong, or this is not a Cobblestone ciphertext")
        return Payload(header, FRAMING, self.aead, key, nonce)
