"""Expanding a key on the host, into the block that cipher kernels take."""

from __future__ import annotations

import ctypes
from typing import Any

from .._devices import NOTHING, Device, Kernel, Memory, Queue, of_bytes
from .._kernels import keys as layout
from .._kernels.gcm import prepare_aes
from .._primitives import aes, ghash
from . import openssl
from .algorithms import CIPHERS, Cipher
from .engine import noise


def prepare(queue: Queue, cipher: Cipher, key: Memory, iv: Memory = NOTHING, decrypt: bool = False) -> Memory:
    """The block is wiped when the call ends."""
    keys = queue.host_scratch(layout.SIZE)
    if cipher.family == "des":
        ctypes.memmove(keys.address, key.address, key.size)
        return keys
    purpose = "gcm" if cipher.mode == "gcm" else "decrypt" if decrypt and cipher.mode != "ctr" else "encrypt"
    host = queue if queue.device.space is None else queue.device.host.queue()
    host.launch(_PREPARE.on(host.device, cipher.key_size, purpose), 1, 0, key, iv, keys)
    return keys


def set_iv(keys: Memory, iv: bytes) -> None:
    ctypes.memmove(keys.address + layout.IV, iv, len(iv))


def _check(device: Device, key_size: int, purpose: str) -> bool:
    """Against the same mathematics on ints. The kernels that use the block are checked against OpenSSL."""
    key, ecb = noise(key_size), CIPHERS[f"aes-{8 * key_size}-ecb"]
    with device.queue() as queue:
        cipher = CIPHERS[f"aes-{8 * key_size}-gcm"] if purpose == "gcm" else ecb
        block = queue.read(prepare(queue, cipher, of_bytes(key), of_bytes(bytes(12)), purpose == "decrypt"))

    def words(data: bytes, size: int = 4) -> list[int]:
        return [int.from_bytes(data[at : at + size], "little") for at in range(0, len(data), size)]

    def substitute(column: Any) -> int:
        return int.from_bytes(column.to_bytes(4).translate(bytes(aes.sbox())))

    last = aes.expand_key(words(key), substitute)[-4:]
    at = 0 if purpose == "decrypt" else 4 * key_size + 96
    h = ghash.twist(words(openssl.reference(ecb, key, b"", bytes(16))[::-1], 8))
    square = words(block[layout.POWERS + 16 * (layout.POWER_COUNT - 2) :][:16], 8)
    return words(block[at : at + 16]) == last and (purpose != "gcm" or square == ghash.dot(h, h))


_PREPARE = Kernel(prepare_aes, _check)
