"""Calls for a profiler or a sanitizer to watch: `python gpu_workload.py tables|everything SHARED_KIB`."""

import random
import sys
from unittest import mock

import cupy
import numpy as np

import lanecrypt as lc
from lanecrypt import hazmat
from lanecrypt._algorithms.block_modes import cipher as block_modes
from lanecrypt._algorithms.gcm import aead as gcm
from lanecrypt._runtime import find

noise = random.Random(0).randbytes


def with_bitsliced_warps(data, key, device):
    """They would leave so little to the tables."""
    with mock.patch.object(block_modes._Keyed, "leaving", 0), mock.patch.object(gcm.BY_KEY_SIZE[32], "leaving", 0):
        hazmat.encrypt(data, "aes-256-ctr", key, iv=key[:16], device=device)
        assert lc.decrypt(lc.encrypt(data, key, device=device), key, device=device) == data


def tables(device):
    """Every kernel that indexes a table by a secret, on random and on constant data."""
    for fill in noise, bytes:
        data, key = fill(1 << 17), fill(32)
        rows, keys = [fill(32) for _ in range(256)], [fill(32) for _ in range(256)]
        hazmat.encrypt(data, "aes-256-ctr", key, iv=fill(16), device=device)
        hazmat.encrypt(data, "aes-256-ecb", key, device=device)
        hazmat.decrypt(data, "aes-256-ecb", key, device=device)
        hazmat.decrypt_rows(rows, "aes-256-ecb", keys, device=device)
        lc.encrypt(data, key, device=device)
        with_bitsliced_warps(data, key, device)
        lc.encrypt_rows([*rows, data], key, device=device)
        for siv_key in fill(64), [each * 2 for each in keys]:
            lc.encrypt_rows(rows, siv_key, deterministic=True, device=device)


def _packed(rows):
    return np.frombuffer(b"".join(rows), "uint8"), np.cumsum([0, *map(len, rows)])


def everything(device):
    """Every kind of kernel, on sizes that end inside a word, a block and a tile."""
    key, long = noise(32), noise(300_001)
    rows = [noise(size) for size in (*range(70), 1025, 5001)] + [None]
    for name in "sha256", "sha512", "sha3-256", "blake3", "parsha256-t7-iv128":
        lc.digest(long[: 5001 if name.startswith("sha") else None], name, device=device)
        lc.digest_rows(rows, name, hex=True, device=device)
    lc.digest_rows([*rows, long], "blake3", device=device)
    lc.digest_rows(rows, "hmac-sha1", key=key, device=device)
    modes = ("aes-256-ctr", 32, 16), ("aes-128-cbc", 16, 16), ("aes-256-gcm", 32, 12), ("des-ede3-cbc", 24, 8)
    modes += (("chacha20-poly1305", 32, 12),)
    for cipher, key_size, iv_size in modes:
        options = {"padding": "pkcs7" if cipher.endswith("cbc") else None, "device": device}
        iv, data = noise(iv_size), long[: 1001 if options["padding"] else 40_001]
        sealed = hazmat.encrypt(data, cipher, key[:key_size], iv=iv, **options)
        assert hazmat.decrypt(sealed, cipher, key[:key_size], iv=iv, **options) == data
        some = rows[:70]
        keys, ivs = ([noise(size) for _ in some] for size in (key_size, iv_size))
        sealed = hazmat.encrypt_rows(some, cipher, keys, iv=ivs, **options)
        assert hazmat.decrypt_rows(sealed, cipher, keys, iv=ivs, **options) == some
    assert lc.decrypt(lc.encrypt(long, key, device=device), key, device=device) == long
    with_bitsliced_warps(long, key, device)
    bitsliced = find(device).restricted(features=frozenset({"ptx"}))
    with_bitsliced_warps(long, key, bitsliced)
    lc.encrypt_rows(rows, key, device=bitsliced)
    identity = lc.age.Identity.generate()
    for shift in 0, 1, 4, 8:
        sealed, opened = (cupy.empty(size, "uint8")[shift:] for size in (140_000, 133_120 + shift))
        sealed = lc.encrypt(cupy.asarray(np.frombuffer(long, "uint8"))[:133_120], identity, out=sealed, device=device)
        assert lc.decrypt(sealed, identity, out=opened, device=device).get().tobytes() == long[:133_120]
    sealed = lc.encrypt_rows([*rows, long], key, aad=b"column", device=device)
    lc.decrypt_rows([*sealed, b"short"], key, aad=b"column", errors="null", text=True, device=device)
    for deterministic in False, True:
        options = {"deterministic": deterministic, "aad": b"column", "device": device}
        old = lc.Keyset.from_key(noise(64 if deterministic else 32))
        keysets = old, old.rotated()
        sealed = [each for keyset in keysets for each in lc.encrypt_rows(rows, keyset, **options)]
        given = lc.Ragged(*map(cupy.asarray, _packed([*filter(None, sealed), b"\1", b""])))
        assert lc.decrypt_rows(given, keysets[1], errors="null", **options).tolist() == rows[:-1] * 2 + [None] * 2
    array = np.frombuffer(noise(4 * 67 * 131), np.float32).reshape(67, 131)
    for view in (lambda x: x.T), (lambda x: x[::2, 1::3]):
        assert lc.fingerprint(view(cupy.asarray(array))) == lc.fingerprint(view(array))


if __name__ == "__main__":
    workload, kib = sys.argv[1], int(sys.argv[2])
    {"tables": tables, "everything": everything}[workload](
        find("cuda").restricted(shared_size=kib << 10) if kib else "cuda"
    )
