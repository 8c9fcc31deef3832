"""Expanding a key on the host, into the block that cipher kernels take."""

from __future__ import annotations

import ctypes
from itertools import accumulate, chain
from typing import Any

from .._layouts.trials import Trial, in_each_layout, noise
from .._primitives import aes, ghash
from .._runtime import NOTHING, Kernel, Memory, Queue
from . import openssl
from .aes import layout
from .gcm.kernels import prepare_aes
from .registry import CIPHERS, Cipher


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


def _words(data: bytes, size: int) -> list[Any]:
    return [int.from_bytes(data[at : at + size], "little") for at in range(0, len(data), size)]


def _substitute(column: Any) -> int:
    return int.from_bytes(column.to_bytes(4).translate(bytes(aes.sbox())))


@in_each_layout
def _check(trial: Trial, key_size: int, purpose: str) -> None:
    """Against the same mathematics on ints. The kernels that use the block are checked against OpenSSL."""
    key, (ecb, gcm) = noise(key_size), (CIPHERS[f"aes-{8 * key_size}-{mode}"] for mode in ("ecb", "gcm"))
    w = aes.expand_key(_words(key, 4), _substitute)
    if purpose == "decrypt":
        rounds = [w[at : at + 4] for at in range(0, len(w), 4)][::-1]
        w = [*rounds[0], *(aes.unmix_column(column) for each in rounds[1:-1] for column in each), *rounds[-1]]
    h = ghash.twist(_words(openssl.reference(ecb, key, b"", bytes(16))[::-1], 8))
    powers = [*accumulate([h] * layout.POWER_COUNT, ghash.dot)][::-1] if purpose == "gcm" else []
    for iv in noise(12), noise(16), noise(75):
        block = trial.queue.read(
            prepare(trial.queue, gcm if powers else ecb, trial.place(key), trial.place(iv), purpose == "decrypt")
        )
        trial.require(_words(block[: 4 * len(w)], 4) == w)
        counter = block[layout.IV :][:16]
        if powers:  # The tag of an empty message is its first counter block, encrypted.
            trial.require(openssl.reference(ecb, key, b"", counter) == openssl.reference(gcm, key, iv, b""))
            trial.require(_words(block[layout.H :][: 16 + 16 * len(powers)], 8) == [*chain(h, *powers)])
        else:
            trial.require(counter.startswith(iv[:16]))


_PREPARE = Kernel(prepare_aes, _check)
