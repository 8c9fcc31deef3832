"""`encrypt`, `decrypt` and `generate_key`: authenticated encryption in the Cobblestone format."""

from __future__ import annotations

import hmac
import os
from typing import Any

from .._algorithms import short
from .._algorithms.gcm.aead import Chunks
from .._errors import AuthenticationError
from .._interop.arrays.data import Output, exact, extent, flat, on_host
from .._interop.arrays.tensors import describe
from .._public import public
from .._runtime import PIECE, Queue
from .._runtime.placement import place
from . import cobblestone
from .cobblestone import CHUNK_SIZE, HEADER_SIZE, SALT_SIZE, SEALED_CHUNK_SIZE

PIECE_CHUNKS = PIECE // SEALED_CHUNK_SIZE
"""How many chunks cross between two devices at a time."""
DAMAGED = "a chunk failed its check; the ciphertext was changed, reordered, cut short or extended"


def generate_key(bits: int = 256) -> bytes:
    """A new random key of 128 or 256 bits, from the operating system."""
    if bits not in (128, 256):
        raise ValueError("bits must be 128 or 256")
    return os.urandom(int(bits) // 8)


class Secret:
    """A checked key and context."""

    def __init__(self, key: Any, context: Any) -> None:
        self._key = key if type(key) is bytes else on_host(key, "key").array().tobytes()
        self._context = context if type(context) is bytes else on_host(context, "context").array().tobytes()
        if (size := len(self._key)) not in cobblestone.KEY_SIZES:
            hint = "if it is hex, decode it with bytes.fromhex()" if size == 64 else "make one with generate_key()"
            raise ValueError(f"a key is 16 or 32 random bytes, but this one is {size}; {hint}")

    def _new_keys(self) -> tuple[bytes, bytes, bytes]:
        salt = os.urandom(SALT_SIZE)
        key, nonce, commitment = cobblestone.derive(self._key, salt, self._context)
        return salt + commitment, key, nonce

    def _keys_of(self, header: bytes) -> tuple[bytes, bytes]:
        key, nonce, commitment = cobblestone.derive(self._key, header[:SALT_SIZE], self._context)
        if not hmac.compare_digest(commitment, header[SALT_SIZE:]):
            raise AuthenticationError("the key or the context is wrong, or this is not a Cobblestone ciphertext")
        return key, nonce

    def begin(self, queue: Queue) -> tuple[bytes, Chunks]:
        """The header of a new message, and the means to seal its chunks."""
        queue.refuse_capture("each replay would repeat its salt and its keystream")
        header, key, nonce = self._new_keys()
        return header, Chunks(queue, key, nonce, decrypt=False)

    def open(self, queue: Queue, header: bytes) -> Chunks:
        """The means to open the chunks that follow this header."""
        return Chunks(queue, *self._keys_of(header), decrypt=True)

    def seal_short(self, data: bytes) -> bytes:
        header, key, nonce = self._new_keys()
        return header + short.gcm(key, nonce, None, data, False)

    def open_short(self, data: bytes) -> bytes:
        cobblestone.opened_size(len(data))
        return short.gcm(*self._keys_of(data[:HEADER_SIZE]), None, data[HEADER_SIZE:], True, DAMAGED)


@public
def encrypt(data: Any, key: Any, *, context: Any = b"", out: Any = None, device: Any = None) -> Any:
    """Encrypt and authenticate the bytes of a buffer or an array, where they are.

    The key has 16 or 32 random bytes. `context` is not stored, and must be given again to decrypt. The result
    is bytes for bytes, and otherwise a 1-D uint8 array in the data's library and on its device.
    """
    secret = Secret(key, context)
    if short.applies(data, out, device):
        return secret.seal_short(data)
    tensor = describe(data)
    size, span, output = tensor.memory.size, extent(tensor), Output(out, tensor.library)
    with place(device, span, 2 * size, 2 * size).queue(span, output.memory) as queue:
        sink, (header, chunks) = output.reserve((cobblestone.sealed_size(size),), span), secret.begin(queue)
        steps = PIECE_CHUNKS * CHUNK_SIZE, PIECE_CHUNKS * SEALED_CHUNK_SIZE
        for i, (plain, sealed) in enumerate(queue.exchange(flat(queue, tensor), sink[HEADER_SIZE:], *steps)):
            chunks.run(plain, sealed, i * PIECE_CHUNKS)
        queue.write(sink[:HEADER_SIZE], header)
    return output.result()


@public
def decrypt(data: Any, key: Any, *, context: Any = b"", out: Any = None, device: Any = None) -> Any:
    """Decrypt what `encrypt` wrote. Any change to it raises AuthenticationError, and zeroes its part of `out`."""
    secret = Secret(key, context)
    if short.applies(data, out, device):
        return secret.open_short(data)
    tensor = exact(data, "data")
    size, span, output = tensor.memory.size, extent(tensor), Output(out, tensor.library)
    with place(device, span, 2 * size, 2 * size).queue(span, output.memory) as queue:
        sink = output.reserve((cobblestone.opened_size(size),), span)
        try:
            source = flat(queue, tensor)
            chunks = secret.open(queue, queue.read(source[:HEADER_SIZE]))
            steps = PIECE_CHUNKS * SEALED_CHUNK_SIZE, PIECE_CHUNKS * CHUNK_SIZE
            for i, (sealed, plain) in enumerate(queue.exchange(source[HEADER_SIZE:], sink, *steps)):
                chunks.run(plain, sealed, i * PIECE_CHUNKS)
            if not chunks.intact():
                raise AuthenticationError(DAMAGED)
        except BaseException:
            queue.wipe(sink)
            raise
    return output.result()
