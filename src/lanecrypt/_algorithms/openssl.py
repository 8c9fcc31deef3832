"""Cipher work that goes to OpenSSL: CBC encryption of one long chain, and AES without AES instructions.

The cryptography package sets up each of its parts on first use, under a lock of its own that a fork would leave held.
So whatever loads a part here also rehearses it, which a fork waits for.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .._first_use import once
from .._runtime import CPU, Device, Memory
from .aes.cores import has_instructions
from .registry import Cipher

BAD_PADDING = "the PKCS#7 padding is bad; the key, IV or cipher is wrong, or the data is damaged"
_STEP = 1 << 24
"""Some versions of cryptography take less than 2 GiB in a call."""
_STEP_IN_PLACE = 1 << 18
_BLOCK = bytes(16)


def takes_over(device: Device, cipher: Cipher, decrypt: bool) -> bool:
    if not device.delegates:
        return False
    return (cipher.mode == "cbc" and not decrypt) or (cipher.family == "aes" and not has_instructions(device.target))


@once
def _cipher(family: str, mode: str) -> Callable[[Any, bytes], Any]:
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.decrepit.ciphers.algorithms import TripleDES
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

    # Repeating a key gives single and two-key DES, which OpenSSL no longer offers by their own names.
    families: dict[str, Any] = {"aes": algorithms.AES, "des": lambda key: TripleDES((bytes(key) * 3)[:24])}
    chains: dict[str, Any] = {"ecb": lambda _: modes.ECB(), "cbc": modes.CBC, "ctr": modes.CTR, "gcm": modes.GCM}

    def under(key: Any, iv: bytes) -> Any:
        return Cipher(families[family](key), chains[mode](iv))

    rehearsal = under(_BLOCK, _BLOCK if family == "aes" else _BLOCK[:8])
    encryptor, decryptor = rehearsal.encryptor(), rehearsal.decryptor()
    for context in encryptor, decryptor:
        context.update_into(memoryview(_BLOCK), memoryview(bytearray(32)))
    if mode == "gcm":
        with suppress(InvalidTag):
            decryptor.finalize_with_tag(_BLOCK)
    return under


@once
def aes_gcm() -> Any:
    """The class that seals or opens a whole message in one call."""
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    rehearsal = AESGCM(_BLOCK)
    with suppress(InvalidTag):
        rehearsal.decrypt(_BLOCK, rehearsal.encrypt(_BLOCK, _BLOCK, None), _BLOCK)
    return AESGCM


@once
def _pkcs7() -> Any:
    from cryptography.hazmat.primitives.padding import PKCS7

    rehearsal = PKCS7(128).unpadder()
    rehearsal.update(padding_for(0, 16))
    rehearsal.finalize()
    return PKCS7


def start(cipher: Cipher, key: Any, iv: bytes, decrypt: bool) -> Any:
    """A context of the cryptography package. `key` is a buffer."""
    both = _cipher(cipher.family, cipher.mode)(key, iv)
    return both.decryptor() if decrypt else both.encryptor()


def padding_for(size: int, block_size: int) -> bytes:
    count = block_size - size % block_size
    return bytes([count] * count)


def unpad(blocks: bytes, block_size: int) -> bytes:
    """The check takes constant time, which Python's own comparisons would not."""
    unpadder = _pkcs7()(8 * block_size).unpadder()
    try:
        return bytes(unpadder.update(blocks) + unpadder.finalize())
    except ValueError:
        raise ValueError(BAD_PADDING) from None


def feed(context: Any, source: Memory, sink: Memory) -> None:
    """`update_into` wants separate memory, with room to spare, so the last 32 bytes or so go through `update`."""
    body = max(source.size - 16, 0) // 16 * 16
    spare = CPU.keep(_STEP_IN_PLACE) if body and source.overlaps(sink) else None
    step = spare.size if spare else _STEP
    for at in range(0, body, step):
        given = source[at : min(at + step, body)].view()
        if spare:
            spare.view()[: len(given)] = given
        context.update_into(spare.view()[: len(given)] if spare else given, sink[at : at + step + 16].view())
    sink[body:].view()[:] = context.update(bytes(source[body:].view()))


def reference(cipher: Cipher, key: bytes, iv: bytes, message: bytes, aad: bytes = b"") -> bytes:
    """An encryption for known-answer checks."""
    context = start(cipher, key, iv, False)
    if cipher.mode != "gcm":
        return bytes(context.update(message))
    context.authenticate_additional_data(aad)
    return bytes(context.update(message) + context.finalize() + context.tag)
