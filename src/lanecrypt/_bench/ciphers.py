"""The cases for `hazmat`, checked against OpenSSL through the cryptography package."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lanecrypt import hazmat

from .._algorithms import openssl
from .._algorithms.registry import CIPHERS, Cipher
from .job import KEY, MIB, Case, Job, Peer, Setting, samples
from .plain import copies
from .rows import table
from .stock import read

_WINDOW = 4096
_LONGEST_CHAIN = {"aes": 4 * MIB, "des": 16 << 10}
"""About what one GPU thread encrypts in a third of a second."""


def cases() -> Iterator[Case]:
    for name, cipher in CIPHERS.items():
        cap = _LONGEST_CHAIN[cipher.family] if cipher.mode == "cbc" else None
        yield Case(name, "encrypt one message", partial(_message, cipher, False), largest_on_gpu=cap)
        yield Case(f"{name}/decrypt", "decrypt one message", partial(_message, cipher, True))
        if cipher.mode == "ecb":
            yield Case(f"{name}/keys", "encrypt with a key for each block", partial(_own_keys, cipher))


def _iv(cipher: Cipher) -> bytes:
    return b"" if cipher.mode == "ecb" else bytes(range(12 if cipher.mode == "gcm" else cipher.block_size))


def _window_is_right(cipher: Cipher, plain: Any, sealed: Any, at: int, size: int) -> bool:
    """In every mode, a stretch of ciphertext can be checked without the stretches before it."""
    iv = _iv(cipher)
    if cipher.mode == "gcm":
        cipher, iv = CIPHERS[cipher.name.replace("gcm", "ctr")], iv + (2).to_bytes(4)
    if cipher.mode == "ctr":
        iv = (int.from_bytes(iv) + at // 16).to_bytes(16)
    if cipher.mode == "cbc" and at:
        iv = read(sealed, at - cipher.block_size, cipher.block_size)
    return read(sealed, at, size) == openssl.reference(cipher, KEY[: cipher.key_size], iv, read(plain, at, size))


def _gcm_tag(cipher: Cipher, plain: NDArray[np.uint8]) -> bytes:
    context, sink = openssl.start(cipher, KEY[: cipher.key_size], _iv(cipher), False), bytearray(MIB + 16)
    for at in range(0, plain.size, MIB):
        context.update_into(plain[at : at + MIB].data, sink)
    context.finalize()
    return bytes(context.tag)


def _message(cipher: Cipher, decrypt: bool, setting: Setting) -> Job:
    home, tag_size = setting.home, 16 * (cipher.mode == "gcm")
    size = max(setting.size - setting.size % cipher.block_size, cipher.block_size)
    data, on_host = home.noise(size), home.stock.noise(size)
    options: dict[str, Any] = {"cipher": cipher.name, "key": KEY[: cipher.key_size], "iv": _iv(cipher) or None}
    options["device"] = setting.device
    if decrypt and tag_size:  # In the other modes, any bytes are a ciphertext.
        data = hazmat.encrypt(data, out=home.room(size + tag_size, number=1), **options)
    out = home.room(size if decrypt else size + tag_size)

    def is_right(result: Any) -> bool:
        plain, sealed = (result, data) if decrypt else (data, result)
        if tag_size and read(sealed, size) != home.stock.once((cipher, size), partial(_gcm_tag, cipher, on_host)):
            return False
        starts = [i * _WINDOW for i in samples(-(-size // _WINDOW))]
        return all(_window_is_right(cipher, plain, sealed, at, min(_WINDOW, size - at)) for at in starts)

    call = partial(hazmat.decrypt if decrypt else hazmat.encrypt, data, out=out, **options)
    part = on_host[: (256 if cipher.family == "aes" else 2) * MIB].data
    peers = [partial(peer, cipher, decrypt, part) for peer in (_cryptography, _pycryptodome)]
    return Job(call, is_right, "cryptography", size, peers=[*copies(setting, size), *peers])


def _cryptography(cipher: Cipher, decrypt: bool, data: memoryview) -> Peer:
    key, iv, sink = KEY[: cipher.key_size], _iv(cipher), np.ones(len(data) + 16, np.uint8).data
    return Peer("cryptography", lambda: openssl.start(cipher, key, iv, decrypt).update_into(data, sink), len(data))


def _pycryptodome(cipher: Cipher, decrypt: bool, data: memoryview) -> Peer:
    from Crypto.Cipher import AES, DES, DES3

    module: Any = AES if cipher.family == "aes" else DES if cipher.key_size == 8 else DES3
    iv, data = _iv(cipher), data[: 32 * MIB]
    options = {"ecb": {}, "cbc": {"iv": iv}, "ctr": {"nonce": iv[:8]}, "gcm": {"nonce": iv}}[cipher.mode]
    start = partial(module.new, KEY[: cipher.key_size], getattr(module, f"MODE_{cipher.mode.upper()}"), **options)
    step, sink = "decrypt" if decrypt else "encrypt", np.ones(len(data), np.uint8).data
    return Peer("pycryptodome", lambda: getattr(start(), step)(data, output=sink), len(data))


def _own_keys(cipher: Cipher, setting: Setting) -> Job:
    home, width, given = setting.home, cipher.block_size, table(setting, str(cipher.block_size))
    keys, out = home.noise(given.count, cipher.key_size, stream=1), home.room(given.count, width)

    def expected(indices: list[int]) -> list[bytes]:
        own = home.stock.noise(given.count * cipher.key_size, stream=1).reshape(given.count, -1)
        pairs = zip(own[indices], given.pick(indices), strict=True)
        return [openssl.reference(cipher, key.tobytes(), b"", block) for key, block in pairs]

    def is_right(result: Any) -> bool:
        indices = samples(given.count)
        return [read(result, i * width, width) for i in indices] == expected(indices)

    few = list(range(min(given.count, 2000)))
    return Job(
        lambda: hazmat.encrypt_rows(given.rows, cipher.name, keys, out=out, device=setting.device),
        is_right,
        "cryptography",
        given.data.size,
        given.count,
        [lambda: Peer("cryptography loop", partial(expected, few), len(few) * width, len(few))],
    )
