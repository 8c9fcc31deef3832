"""MD5 (RFC 1321, section 3.4)."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence

from .._ir.words import W32, Value
from .merkle_damgard import Hash, choose, parity

add, rotl = W32.add, W32.rotl

SINES = tuple(int(2**32 * abs(math.sin(t + 1))) for t in range(64))
FUNCTIONS = choose, lambda x, y, z: choose(z, x, y), parity, lambda x, y, z: y ^ (x | ~z)
ROTATIONS = (7, 12, 17, 22), (5, 9, 14, 20), (4, 11, 16, 23), (6, 10, 15, 21)


def schedule(block: Sequence[Value]) -> Iterator[Value]:
    for first, step in (0, 1), (1, 5), (5, 3), (0, 7):
        yield from (block[(first + step * i) % 16] for i in range(16))


def rounds(state: Sequence[Value], w: Iterable[Value]) -> list[Value]:
    a, b, c, d = state
    for t, w_t in enumerate(w):
        mixed = add(w_t, SINES[t], a, FUNCTIONS[t // 16](b, c, d))
        a, b, c, d = d, add(b, rotl(mixed, ROTATIONS[t // 16][t % 4])), b, c
    return [add(old, new) for old, new in zip(state, (a, b, c, d), strict=True)]


MD5 = Hash("md5", 32, (0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476), 16, schedule, rounds, big_endian=False)
