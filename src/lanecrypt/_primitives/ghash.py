"""The field of GHASH (SP 800-38D, section 6.3), with no table and no carry-less multiplier.

An element is a block read as one big-endian number, held as its low and high 64 bits. In that form GHASH is
POLYVAL (RFC 8452, appendix A): multiplying by H is `dot` with `twist(H)`, and no bits need reversing.
"""

from __future__ import annotations

from collections.abc import Sequence

from .._ir.words import Value, widening_product

POLYNOMIAL = 0xC2 << 56
"""The high half of x^128 + x^127 + x^126 + x^121 + 1, less its leading term."""

_ALL = 2**64 - 1


def _multiply_32(a: Sequence[Value], b: Sequence[Value]) -> list[Value]:
    """The carry-less product of two 32-bit limbs, by integer multiplication.

    Each operand is split in four, keeping every fourth bit. A bit of a partial product then sums at most
    eight terms, so its carries stay in the three-bit hole above it, and are masked off.
    """
    x, y = ([limb[0] & 0x11111111 << i for i in range(4)] for limb in (a, b))
    product: Value = 0
    for i in range(4):
        terms = [widening_product(x[j], y[(i - j) % 4]) for j in range(4)]
        product = product | (terms[0] ^ terms[1] ^ terms[2] ^ terms[3]) & 0x1111111111111111 << i
    return [product & 0xFFFFFFFF, product >> 32]


def _multiply(a: Sequence[Value], b: Sequence[Value]) -> list[Value]:
    """Karatsuba's carry-less product of numbers in 32-bit limbs, least significant first."""
    half = len(a) // 2
    if not half:
        return _multiply_32(a, b)
    low, high = _multiply(a[:half], b[:half]), _multiply(a[half:], b[half:])
    middle = _multiply(*([x[i] ^ x[half + i] for i in range(half)] for x in (a, b)))
    product = low + high
    for i in range(2 * half):
        product[half + i] = product[half + i] ^ middle[i] ^ low[i] ^ high[i]
    return product


def dot(a: Sequence[Value], b: Sequence[Value]) -> list[Value]:
    """a * b / x^128."""
    limbs = _multiply(*([x[0] & 0xFFFFFFFF, x[0] >> 32, x[1] & 0xFFFFFFFF, x[1] >> 32] for x in (a, b)))
    v = [limbs[i] | limbs[i + 1] << 32 for i in range(0, 8, 2)]
    for i in range(2):  # Montgomery's reduction: adding v[i] times the polynomial clears v[i].
        v[i + 1] = v[i + 1] ^ (v[i] << 63 ^ v[i] << 62 ^ v[i] << 57) & _ALL
        v[i + 2] = v[i + 2] ^ v[i] ^ v[i] >> 1 ^ v[i] >> 2 ^ v[i] >> 7
    return v[2:]


def twist(h: Sequence[Value]) -> list[Value]:
    """h * x."""
    low, high = h
    carry = high >> 63
    return [low << 1 & _ALL ^ carry, (high << 1 & _ALL | low >> 63) ^ carry * POLYNOMIAL]
