"""One message in a raw mode: `hazmat.encrypt` and `hazmat.decrypt`, a long row, or a stream."""

from __future__ import annotations

from typing import Any

from .._algorithms import cipher_named
from .._algorithms.cipher import Cipher, CipherState
from .._algorithms.openssl import at_once, implementation, padding_for, unpad
from .._errors import AuthenticationError
from .._interop.arrays.data import Output, exact, on_host
from .._interop.arrays.tensors import describe
from .._keys import key_memory
from .._public import public
from .._runtime import NOTHING, Memory, Queue, of_bytes
from .._runtime.placement import place
from .files import check_ends, pipe_files
from .pipeline import Transform, pipe

BAD_TAG = "the tag is wrong; the key, IV or associated data differs, or the data is damaged"


@public
def encrypt(
    data: Any, cipher: str, key: Any, *, iv: Any = None, aad: Any = None, padding: str | None = None,
    out: Any = None, device: Any = None,
) -> Any:  # fmt: skip
    """Encrypt one message in a raw mode. GCM returns the ciphertext, then its 16-byte tag.

    Never use an IV twice with one key in CTR or GCM. Only GCM detects changes to the ciphertext.
    """
    return _transform(data, cipher_named(cipher), key, iv, aad, padding, out, device, False)


@public
def decrypt(
    data: Any, cipher: str, key: Any, *, iv: Any = None, aad: Any = None, padding: str | None = None,
    out: Any = None, device: Any = None,
) -> Any:  # fmt: skip
    """Decrypt one message in a raw mode. A wrong GCM tag raises AuthenticationError, and zeroes `out`."""
    return _transform(data, cipher_named(cipher), key, iv, aad, padding, out, device, True)


def _transform(
    data: Any, cipher: Cipher, key: Any, iv: Any, aad: Any, padding: Any, out: Any, device: Any, decrypt: bool
) -> Any:
    cipher.check_options(iv, aad, padding)
    padded = padding is not None
    if (openssl := at_once(cipher, data, out, device)) and _are_short_bytes(iv, aad):
        held = None if type(key) is bytes else key_memory(key)
        cipher.check_key_size(held.size if held else len(key))
        if iv is not None:
            cipher.check_iv_size(len(iv))
        cipher.check_size(len(data), decrypt, padded)
        data += padding_for(len(data), cipher.block_size) if padded and not decrypt else b""
        result = openssl.run(held.view() if held else key, iv, aad, data, decrypt, BAD_TAG)
        return unpad(result, cipher.block_size) if padded and decrypt else result
    secret, vector = key_memory(key), NOTHING if iv is None else on_host(iv, "iv")
    cipher.check_key_size(secret.size)
    if iv is not None:
        cipher.check_iv_size(vector.size)
    tensor = exact(data, "data") if decrypt else describe(data)
    source, output, associated = (
        tensor.memory,
        Output(out, tensor.library),
        NOTHING if aad is None else on_host(aad, "aad"),
    )
    cipher.check_size(size := source.size, decrypt, padded)
    if decrypt and size < cipher.tag_size:
        raise AuthenticationError(f"a ciphertext ends in a {cipher.tag_size}-byte tag, but this one is {size} bytes")
    chosen = place(device, source, cipher.cost * size, 2 * size, serial=cipher.is_serial(decrypt))
    with chosen.queue(source, output.memory) as queue:
        message = Message(queue, cipher, secret, vector, associated, source, decrypt, padded)
        sink = output.reserve((message.result_size,), source, associated, in_place=None if cipher.tag_size else source)
        if not message.write(sink):
            raise AuthenticationError(BAD_TAG)
    return output.result()


def _are_short_bytes(iv: object, aad: object) -> bool:
    """cryptography takes IVs of at most 128 bytes, and less than 2 GiB of associated data."""
    plain_iv = iv is None or (type(iv) is bytes and len(iv) <= 128)
    return plain_iv and (aad is None or (type(aad) is bytes and len(aad) <= 1 << 16))


class _Raw(Transform):
    """It adds or removes padding at the end, if it is `padded`."""

    unit = 16 << 10

    def __init__(self, cipher: Cipher, state: CipherState, decrypt: bool, padded: bool) -> None:
        self.cipher, self.state, self.decrypt, self.padded = cipher, state, decrypt, padded

    def size(self, size: int, last: bool) -> int:
        return (size | self.cipher.block_size - 1) + 1 if self.padded and last and not self.decrypt else size

    def run(self, queue: Queue, source: Memory, sink: Memory, at: int, last: bool) -> Memory:
        block = self.cipher.block_size
        if source.size % block and (self.decrypt or not self.padded):
            wanted = f"{self.cipher.name} takes whole blocks of {block} bytes"
            raise ValueError(f"{wanted}, but the input has {at + source.size} bytes")
        if not (self.padded and last):
            self.state.update(queue, source, sink)
        elif not self.decrypt:
            tail = queue.read(source[sink.size - block :]) + padding_for(source.size, block)
            self.state.update(queue, source[: sink.size - block], sink[:-block])
            self.state.update(queue, queue.local(of_bytes(tail)), sink[-block:])
        elif source.size:
            self.state.update(queue, source, sink)
            return sink[: sink.size - block + len(unpad(queue.read(sink[-block:]), block))]
        else:
            raise ValueError("a padded ciphertext has at least one block, but the input is empty")
        return sink


class Message:
    """One message whose arguments are checked. Its key, IV and associated data are on the host."""

    def __init__(
        self, queue: Queue, cipher: Cipher, key: Memory, iv: Memory, aad: Memory, source: Memory, decrypt: bool,
        padded: bool,
    ) -> None:  # fmt: skip
        self.queue, self.cipher, self.source, self.decrypt = queue, cipher, source, decrypt
        keyed = implementation(cipher, queue.device, decrypt, iv.size).keyed(queue, key, decrypt)
        self.text, self.tail = source[: source.size - cipher.tag_size] if decrypt and cipher.tag_size else source, b""
        if padded and decrypt:  # The last block goes first, so bad padding is found before anything is overwritten.
            self.text, block = source[: -cipher.block_size], cipher.block_size
            last, before = queue.scratch(block), of_bytes(queue.read(self.text[-block:])) if self.text.size else iv
            keyed.start(queue, before, NOTHING, block).update(queue, queue.local(source[-block:]), last)
            self.tail = unpad(queue.read(last), block)
        self.transform = _Raw(cipher, keyed.start(queue, iv, aad, self.text.size), decrypt, padded and not decrypt)
        self.result_size = self.transform.size(self.text.size, True) + (len(self.tail) if decrypt else cipher.tag_size)

    def write(self, sink: Memory) -> bool:
        """Whether it was authentic. If it was not, the sink is zeroed."""
        queue, state, tag_size = self.queue, self.transform.state, self.cipher.tag_size
        if tag_size and self.decrypt:
            authentic = False
            try:
                pipe(queue, self.text, self.transform, sink)
                authentic = state.verify(queue, queue.read(self.source[-tag_size:]))
            finally:
                if not authentic:
                    queue.wipe(sink)
            return authentic
        after = tag_size or len(self.tail)
        pipe(queue, self.text, self.transform, sink[:-after] if after else sink)
        if after:
            queue.write(sink[-after:], self.tail or state.tag(queue))
        return True


def raw_stream(
    source: Any, sink: Any, cipher: Cipher, key: bytes, iv: bytes, *, decrypt: bool, padded: bool, device: Any = None
) -> None:
    """Between file objects, with nothing authenticated. The arguments are checked. A stream cipher is never padded."""
    assert not cipher.tag_size and len(key) == cipher.key_size
    check_ends(source, sink)
    with place(device, NOTHING).queue() as queue:
        keyed = implementation(cipher, queue.device, decrypt).keyed(queue, of_bytes(key), decrypt)
        state = keyed.start(queue, of_bytes(iv), NOTHING, 0)
        pipe_files(queue, source, _Raw(cipher, state, decrypt, padded and cipher.block_size > 1), sink)
