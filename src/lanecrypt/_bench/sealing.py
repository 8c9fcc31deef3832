"""The cases for `encrypt`, `decrypt`, `encrypt_rows` and `decrypt_rows`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA512
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand

import lanecrypt as lc

from .._messages.cobblestone import CHUNK_SIZE, HEADER_SIZE, SALT_SIZE, SEALED_CHUNK_SIZE, sealed_size
from .job import KEY, MIB, Case, Job, Peer, Setting, samples
from .rows import SHAPES, Table, row_of, table
from .stock import read


def cases() -> Iterator[Case]:
    for verb, decrypt in ("encrypt", False), ("decrypt", True):
        yield Case(verb, "Cobblestone, 256-bit key", partial(_message, KEY, decrypt))
        yield Case(f"{verb}/128", "Cobblestone, 128-bit key", partial(_message, KEY[:16], decrypt))
        yield Case(f"{verb}_rows", SHAPES["strings"], partial(_rows, "strings", decrypt))
        yield Case(f"{verb}_rows/log-uniform", SHAPES["log-uniform"], partial(_rows, "log-uniform", decrypt))


def _chunks_are_right(key: bytes, plain: Any, sealed: Any, size: int) -> bool:
    info = b"c2sp.org/chunked-encryption@v1+AEAD_AES_%d_GCM\0" % (8 * len(key)) + read(sealed, 0, SALT_SIZE)
    derived = HKDFExpand(SHA512(), len(key) + 44, info).derive(key)
    cipher, base = AESGCM(derived[: len(key)]), int.from_bytes(derived[-44:-32])
    return read(sealed, SALT_SIZE, 32) == derived[-32:] and all(
        cipher.encrypt((base ^ i).to_bytes(12), read(plain, i * CHUNK_SIZE, CHUNK_SIZE), None)
        == read(sealed, HEADER_SIZE + i * SEALED_CHUNK_SIZE, SEALED_CHUNK_SIZE)
        for i in samples(size // CHUNK_SIZE + 1)
    )


def _message(key: bytes, decrypt: bool, setting: Setting) -> Job:
    home, size = setting.home, setting.size
    data = home.noise(size)
    if decrypt:
        data = lc.encrypt(data, key, out=home.room(sealed_size(size), number=1), device=setting.device)
    out = home.room(size if decrypt else sealed_size(size))
    return Job(
        partial(lc.decrypt if decrypt else lc.encrypt, data, key, out=out, device=setting.device),
        lambda result: _chunks_are_right(key, *((result, data) if decrypt else (data, result)), size),
        "cryptography",
        size,
        peers=[partial(_cobblestone, key, decrypt, home.stock.noise(min(size, 256 * MIB)).data)],
    )


def _cobblestone(key: bytes, decrypt: bool, plain: memoryview) -> Peer:
    name = f"Cobblestone{8 * len(key)}{'Decryptor' if decrypt else 'Encryptor'}"
    start = getattr(import_module("cryptography.cobblestone"), name)
    data = lc.encrypt(plain, key, device="cpu") if decrypt else plain
    sink = np.ones(sealed_size(len(plain)) + SEALED_CHUNK_SIZE, np.uint8).data

    def call() -> None:
        context = start(key, b"")
        context.update_into(data, sink)
        context.finalize()

    return Peer("cryptography", call, len(plain))


def _rows(shape: str, decrypt: bool, setting: Setting) -> Job:
    given, cipher = table(setting, shape), AESGCM(KEY)
    rows = lc.encrypt_rows(given.rows, KEY, device=setting.device) if decrypt else given.rows

    def is_right(result: Any) -> bool:
        indices = samples(given.count)
        plain, sealed = given.pick(indices), [row_of(rows if decrypt else result, i) for i in indices]
        expected = [row[:12] + cipher.encrypt(row[:12], text, None) for row, text in zip(sealed, plain, strict=True)]
        return sealed == expected and (not decrypt or [row_of(result, i) for i in indices] == plain)

    call = partial(lc.decrypt_rows if decrypt else lc.encrypt_rows, rows, KEY, device=setting.device)
    return Job(call, is_right, "cryptography", given.data.size, given.count, [partial(_loop, decrypt, given)])


def _loop(decrypt: bool, given: Table) -> Peer:
    cipher, plain = AESGCM(KEY), given.first_few()

    def seal() -> list[bytes]:
        return [(nonce := os.urandom(12)) + cipher.encrypt(nonce, row, None) for row in plain]

    def open_(sealed: list[bytes]) -> list[bytes]:
        return [cipher.decrypt(row[:12], row[12:], None) for row in sealed]

    return Peer("cryptography loop", partial(open_, seal()) if decrypt else seal, sum(map(len, plain)), len(plain))
