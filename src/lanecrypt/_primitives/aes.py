"""AES (FIPS 197), on columns: little-endian words whose byte r is row r."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

from .._ir.words import W32, Value, known

BLOCK_SIZE = 16


def xtime(column: Value) -> Value:
    """Each byte times x in GF(2^8)."""
    return (column & 0x7F7F7F7F) << 1 ^ (column >> 7 & 0x01010101) * 0x1B


def mix_column(column: Value) -> Value:
    """MixColumns (section 5.1.3): 2a + 3b + c + d is 2(a + b) + b + (c + d)."""
    below = W32.rotr(column, 8)
    pairs = column ^ below
    return xtime(pairs) ^ below ^ W32.rotr(pairs, 16)


def unmix_column(column: Value) -> Value:
    """InvMixColumns (section 5.3.3), whose polynomial is MixColumns' times 4x^2 + 5."""
    return mix_column(column ^ xtime(xtime(column ^ W32.rotr(column, 16))))


@cache
def sbox() -> tuple[int, ...]:
    """Inversion in GF(2^8), then the affine map (section 5.1.1). The powers of x + 1 give the inverses."""
    powers = [1]
    while len(powers) < 255:
        powers.append(known(powers[-1] ^ xtime(powers[-1])))
    inverse = {0: 0} | {power: powers[-exponent] for exponent, power in enumerate(powers)}
    spread = (x ^ x << 1 ^ x << 2 ^ x << 3 ^ x << 4 for x in map(inverse.__getitem__, range(256)))
    return tuple((x ^ x >> 8 ^ 0x63) & 0xFF for x in spread)


def inverse_sbox() -> tuple[int, ...]:
    return tuple(sorted(range(256), key=sbox().__getitem__))


@cache
def round_table(decrypt: bool) -> tuple[int, ...]:
    """What a byte in row 0 adds to its column in one round. For row r, rotate the entry left by r bytes."""
    return tuple(map(known, map(unmix_column, inverse_sbox()) if decrypt else map(mix_column, sbox())))


def expand_key(key: Sequence[Value], sub_word: Callable[[Value], Value]) -> list[Value]:
    """The columns of all round keys, from the key's 4, 6 or 8 (section 5.2)."""
    w, size = list(key), len(key)
    round_constant: Value = 1
    for i in range(size, 4 * (size + 7)):
        last = w[-1]
        if i % size == 0:
            last, round_constant = W32.rotr(sub_word(last), 8) ^ round_constant, xtime(round_constant)
        elif size == 8 and i % size == 4:
            last = sub_word(last)
        w.append(w[i - size] ^ last)
    return w
