"""`hazmat.encrypt` and `hazmat.decrypt`, and the argument checks that the row calls share with them."""

from __future__ import annotations

from typing import Any

from .._algorithms import openssl, short
from .._algorithms.block_modes.cipher import BlockStream
from .._algorithms.gcm import aead as gcm
from .._algorithms.gcm.kernels import TAG_SIZE
from .._algorithms.registry import Cipher, cipher_named
from .._errors import AuthenticationError
from .._interop.arrays.data import Output, exact, extent, flat, on_host
from .._interop.arrays.tensors import describe
from .._public import public
from .._runtime import NOTHING, Memory, Queue, of_bytes
from .._runtime.placement import place

BAD_TAG = "the tag is wrong; the key, IV or associated data differs, or the data is damaged"


def check_options(cipher: Cipher, iv: object, aad: object, padding: object) -> None:
    if (iv is None) != (cipher.mode == "ecb"):
        raise ValueError(f"{cipher.name} needs iv=, and has no default" if iv is None else f"{cipher.name} takes no iv")
    if aad is not None and cipher.mode != "gcm":
        raise ValueError(f"{cipher.name} takes no aad, since it authenticates nothing; use GCM")
    if padding is not None:
        if not isinstance(padding, str) or padding.lower() != "pkcs7":
            raise ValueError('padding must be None or "pkcs7"')
        if cipher.mode in ("ctr", "gcm"):
            raise ValueError(f"{cipher.name} takes no padding, since it handles any length")


def check_key_size(cipher: Cipher, size: int) -> None:
    if size != cipher.key_size:
        hint = "; if it is hex, decode it with bytes.fromhex()" if size == 2 * cipher.key_size else ""
        raise ValueError(f"a key for {cipher.name} is {cipher.key_size} bytes, but this one is {size}{hint}")


def check_iv_size(cipher: Cipher, size: int) -> None:
    if size < 8 if cipher.mode == "gcm" else size != cipher.block_size:
        wanted = "at least 8 bytes, and best 12" if cipher.mode == "gcm" else f"{cipher.block_size} bytes"
        raise ValueError(f"an IV for {cipher.name} is {wanted}, but this one is {size}")


def check_data_size(cipher: Cipher, size: int, decrypt: bool, padded: bool, what: str = "this one") -> None:
    if cipher.mode == "gcm":
        if size - TAG_SIZE * decrypt > gcm.LONGEST_MESSAGE:
            raise ValueError(f"a GCM message is at most 2^36 - 32 bytes, but {what} is {size}; use lanecrypt.encrypt")
    elif cipher.mode != "ctr" and (decrypt or not padded):
        if size % cipher.block_size:
            hint = "it is cut short or is not ciphertext" if decrypt else 'pass padding="pkcs7"'
            raise ValueError(
                f"{cipher.name} takes whole blocks of {cipher.block_size} bytes, but {what} is {size}; {hint}"
            )
        if padded and not size:
            raise ValueError(f"a padded ciphertext has at least one block, but {what} is empty")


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
    check_options(cipher, iv, aad, padding)
    if cipher.family == "aes" and short.applies(data, out, device) and _are_short_bytes(key, iv, aad):
        return _short(data, cipher, key, iv, aad, padding is not None, decrypt)
    secret, vector = on_host(key, "key"), NOTHING if iv is None else on_host(iv, "iv")
    check_key_size(cipher, secret.size)
    if iv is not None:
        check_iv_size(cipher, vector.size)
    tensor = exact(data, "data") if decrypt else describe(data)
    size, output, span = tensor.memory.size, Output(out, tensor.library), extent(tensor)
    check_data_size(cipher, size, decrypt, padding is not None)
    serial = cipher.mode == "cbc" and not decrypt
    with place(device, span, cipher.cost * size, 2 * size, serial=serial).queue(span, output.memory) as queue:
        source, in_place = flat(queue, tensor), None if tensor.strides else span
        if cipher.mode == "gcm":
            associated = NOTHING if aad is None else on_host(aad, "aad")
            if decrypt and size < TAG_SIZE:
                raise AuthenticationError(f"a GCM ciphertext ends in a 16-byte tag, but this one is {size} bytes")
            sink = output.reserve((size + (-TAG_SIZE if decrypt else TAG_SIZE),), span, associated)
            if not gcm_message(queue, secret, vector, associated, source, sink, decrypt):
                raise AuthenticationError(BAD_TAG)
        else:
            start = iv if type(iv) is bytes else queue.read(vector)
            tail = _unpadded_tail(queue, cipher, secret, start, source) if padding and decrypt else b""
            if padding:
                size = size - cipher.block_size + len(tail) if decrypt else (size | cipher.block_size - 1) + 1
            sink = output.reserve((size,), span, in_place=in_place)
            block_message(queue, cipher, secret, start, source, sink, decrypt, tail)
    return output.result()


def _are_short_bytes(key: object, iv: object, aad: object) -> bool:
    """cryptography takes IVs of at most 128 bytes, and less than 2 GiB of associated data."""
    plain_iv = iv is None or (type(iv) is bytes and len(iv) <= 128)
    return type(key) is bytes and plain_iv and (aad is None or (type(aad) is bytes and len(aad) <= 1 << 16))


def _short(data: bytes, cipher: Cipher, key: bytes, iv: Any, aad: Any, padded: bool, decrypt: bool) -> bytes:
    check_key_size(cipher, len(key))
    if iv is not None:
        check_iv_size(cipher, len(iv))
    check_data_size(cipher, len(data), decrypt, padded)
    if cipher.mode == "gcm":
        return short.gcm(key, iv, aad, data, decrypt, BAD_TAG)
    return short.blocks(cipher, key, iv, data, decrypt, padded)


def gcm_message(
    queue: Queue, key: Memory, iv: Memory, aad: Memory, source: Memory, sink: Memory, decrypt: bool
) -> bool:
    """Whether it worked. Unless a decryption did, the sink is zeroed."""
    if not decrypt:
        tag = gcm.message(queue, key, iv, aad, source, sink[: source.size], None)
        queue.write(sink[source.size :], tag or b"")
        return True
    tag = None
    try:
        tag = gcm.message(queue, key, iv, aad, source[: sink.size], sink, queue.read(source[sink.size :]))
    finally:
        if tag is None:
            queue.wipe(sink)
    return tag is not None


def block_message(
    queue: Queue, cipher: Cipher, key: Memory, iv: bytes, source: Memory, sink: Memory, decrypt: bool, tail: bytes = b""
) -> None:
    """A longer sink calls for padding. A shorter one ends in `tail`, which is the last block without its padding."""
    stream = BlockStream(queue, cipher, key, iv, decrypt)
    if sink.size == source.size:
        return stream.run(source, sink)
    whole = max(sink.size, source.size) - cipher.block_size
    if decrypt:
        stream.run(source[:whole], sink[:whole])
        queue.write(sink[whole:], tail)
    else:
        last = queue.read(source[whole:]) + openssl.padding_for(source.size, cipher.block_size)
        stream.run(source[:whole], sink[:whole])
        stream.run(of_bytes(last), sink[whole:])


def _unpadded_tail(queue: Queue, cipher: Cipher, key: Memory, iv: bytes, source: Memory) -> bytes:
    """The last block is decrypted first, so bad padding is found before anything is overwritten."""
    size = cipher.block_size
    last, before = queue.host_scratch(size), queue.read(source[-2 * size : -size]) or iv
    BlockStream(queue, cipher, key, before, True).run(source[-size:], last)
    return openssl.unpad(queue.read(last), size)
