"""Cobblestone (https://c2sp.org/chunked-encryption): a salt, a key commitment, then AES-GCM chunks."""

from __future__ import annotations

import hmac
import os

from .._algorithms.gcm.aead import BY_KEY_SIZE
from .._algorithms.openssl import OpenSsl, implementation
from .._errors import AuthenticationError
from .._interop.arrays.data import on_host
from .._keys import key_memory
from .._runtime import Queue, of_bytes
from .chunked import DAMAGED, Framing, Opener, Sealer

KEY_SIZES = 16, 32
SALT_SIZE, COMMITMENT_SIZE, NONCE_SIZE = 24, 32, 12
HEADER_SIZE = SALT_SIZE + COMMITMENT_SIZE
FRAMING = Framing(HEADER_SIZE, chunk_size=16 << 10, tag_size=16, last_may_be_full=False, most_chunks=2**38)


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


def _context_bytes(context: object) -> bytes:
    if not isinstance(context, str):
        return on_host(context, "context").array().tobytes()
    try:
        return context.encode()
    except UnicodeEncodeError:
        raise ValueError("context has a lone surrogate, so it has no UTF-8") from None


class Cobblestone:
    """The format under a checked key and context."""

    def __init__(self, key: object, context: object) -> None:
        self._key = key if type(key) is bytes else key_memory(key).array().tobytes()
        self._context = context if type(context) is bytes else _context_bytes(context)
        if (size := len(self._key)) not in KEY_SIZES:
            hint = "if it is hex, decode it with bytes.fromhex()" if size == 64 else "make one with generate_key()"
            raise ValueError(f"a key is 16 or 32 random bytes, but this one is {size}; {hint}")
        self.aead = BY_KEY_SIZE[size]

    def _new_keys(self) -> tuple[bytes, bytes, bytes]:
        salt = os.urandom(SALT_SIZE)
        key, nonce, commitment = derive(self._key, salt, self._context)
        return salt + commitment, key, nonce

    def _keys_of(self, header: bytes) -> tuple[bytes, bytes]:
        key, nonce, commitment = derive(self._key, header[:SALT_SIZE], self._context)
        if not hmac.compare_digest(commitment, header[SALT_SIZE:]):
            raise AuthenticationError("the key or the context is wrong, or this is not a Cobblestone ciphertext")
        return key, nonce

    def sealer(self, queue: Queue) -> tuple[bytes, Sealer]:
        """The header of a new message, and the means to seal its chunks."""
        queue.refuse_capture("each replay would repeat its salt and its keystream")
        header, key, nonce = self._new_keys()
        keyed = implementation(self.aead, queue.device, False).keyed(queue, of_bytes(key), False)
        return header, Sealer(FRAMING, keyed, nonce)

    def opener(self, queue: Queue, header: bytes, short: bool = False) -> Opener:
        """The means to open the chunks that follow this header. A few are `short` work."""
        key, nonce = self._keys_of(header)
        keyed = implementation(self.aead, queue.device, True, short=short).keyed(queue, of_bytes(key), True)
        return Opener(FRAMING, keyed, nonce)

    def seal_at_once(self, openssl: OpenSsl, data: bytes) -> bytes:
        """A message of less than a chunk."""
        header, key, nonce = self._new_keys()
        return header + openssl.run(key, nonce, None, data, False)

    def open_at_once(self, openssl: OpenSsl, data: bytes) -> bytes:
        FRAMING.opened_size(len(data))
        return openssl.run(*self._keys_of(data[:HEADER_SIZE]), None, data[HEADER_SIZE:], True, DAMAGED)
