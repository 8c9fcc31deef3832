"""SHA-1 (FIPS 180-4, section 6.1.2)."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from .._ir.words import W32, Value, xor3
from .merkle_damgard import Hash, choose, majority, parity

add, rotl = W32.add, W32.rotl

STAGES = (choose, 0x5A827999), (parity, 0x6ED9EBA1), (majority, 0x8F1BBCDC), (parity, 0xCA62C1D6)


def schedule(block: Sequence[Value]) -> Iterator[Value]:
    """The last 16 words use the recurrence's fourth power, whose W[t - 56] ^ W[t - 64] is known from before."""
    w, pairs = list(block), {}
    for t in range(80):
        if 16 <= t < 64:
            pairs[t] = w[t - 8] ^ w[t - 16]
            w.append(rotl(xor3(pairs[t], w[t - 14], w[t - 3]), 1))
        elif t >= 64:
            w.append(rotl(xor3(pairs[t - 48], w[t - 32], w[t - 12]), 4))
        yield w[t]


def rounds(state: Sequence[Value], w: Iterable[Value]) -> list[Value]:
    """With a plain `+`, NVIDIA's GPUs rotate and add in one instruction. An int wraps where it is next used."""
    a, b, c, d, e = state
    for t, w_t in enumerate(w):
        f, k = STAGES[t // 20]
        a, b, c, d, e = add(w_t, k, e, f(b, c, d)) + rotl(a, 5), a, rotl(b, 30), c, d
    return [add(old, new) for old, new in zip(state, (a, b, c, d, e), strict=True)]


SHA1 = Hash("sha1", 32, (0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476, 0xC3D2E1F0), 20, schedule, rounds)
