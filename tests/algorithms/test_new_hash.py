"""A new hash needs its primitive, one registration and its vectors. SHA-512/256 shows it."""

import hashlib
from dataclasses import replace

import lanecrypt as lc
from lanecrypt import _algorithms as algorithms
from lanecrypt._algorithms.merkle_damgard.engine import MerkleDamgard
from lanecrypt._primitives import sha2


def test_one_registration_gives_every_call(monkeypatch):
    # FIPS 180-4, section 5.3.6: the initial state is itself a digest of the name.
    name = b"SHA-512/256"
    block = (name + b"\x80").ljust(120, b"\0") + (8 * len(name)).to_bytes(8)
    words = [int.from_bytes(block[at : at + 8]) for at in range(0, 128, 8)]
    initial = sha2.SHA512.compress([word ^ 0xA5A5A5A5A5A5A5A5 for word in sha2.SHA512.initial], words)
    primitive = replace(sha2.SHA512, name="sha512_256", initial=tuple(initial), digest_size=32)
    monkeypatch.setitem(algorithms.HASHES, primitive.name, MerkleDamgard(primitive, keyed=False))

    rows = [bytes(range(size)) for size in (0, 3, 111, 112, 200)]
    expected = [hashlib.new("sha512_256", row).digest() for row in rows]
    assert lc.digest_rows(rows, "sha512_256", device="cpu") == expected
    assert lc.digest(rows[-1], "sha512_256") == expected[-1]
    assert lc.hasher("sha512_256").digest() == expected[0]
