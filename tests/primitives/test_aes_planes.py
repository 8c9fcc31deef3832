"""The bitsliced rounds of AES, on ints, against OpenSSL."""

import struct

import pytest

import references
from lanecrypt._algorithms.aes.cipher import schedule_on_ints
from lanecrypt._primitives import aes_planes
from samples import noise


def sliced(blocks):
    """Bit 8c + j of a plane is from column c of block j."""
    places = [(8 * c + j, 16 * j + 4 * c) for c in range(4) for j in range(8)]
    return [[sum((blocks[at + r] >> b & 1) << bit for bit, at in places) for b in range(8)] for r in range(4)]


def xor(a, b):
    return bytes(x ^ y for x, y in zip(a, b, strict=True))


@pytest.mark.parametrize("ternary", [False, True])
@pytest.mark.parametrize("decrypt", [False, True])
@pytest.mark.parametrize("key_size", [16, 24, 32])
def test_eight_blocks_through_all_rounds(key_size, decrypt, ternary):
    key, plain = noise(key_size), noise(128)
    sealed, schedule = references.encrypt(plain, f"aes-{8 * key_size}-ecb", key), schedule_on_ints(key, decrypt)
    given, expected = (sealed, plain) if decrypt else (plain, sealed)
    first, *middle, last = (schedule[at : at + 16] for at in range(0, len(schedule), 16))
    substitute = aes_planes.unsub_bytes if decrypt else aes_planes.sub_bytes
    mix = aes_planes.unmix_columns if decrypt else aes_planes.mix_columns
    state = sliced(xor(given, first * 8))
    for round_key in *middle, None:
        state = aes_planes.shift_rows([substitute(row, ternary) for row in state], decrypt)
        if round_key:
            folded = struct.pack("<4I", *map(aes_planes.fold_key, struct.unpack("<4I", round_key)))
            state = mix(state, sliced(folded * 8))
    assert state == sliced(xor(expected, last * 8))
