"""SHA-224, SHA-256, SHA-384 and SHA-512 (FIPS 180-4, sections 6.2 to 6.5)."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from .._ir.words import W32, W64, Ring, Value
from .merkle_damgard import Hash, choose, majority

PRIMES = [n for n in range(2, 410) if all(n % d for d in range(2, min(n, 21)))]


def root_fraction(n: int, degree: int) -> int:
    """The first 64 bits of the fractional part of a root of n, by Newton's method from above."""
    scaled, root = n << 64 * degree, int(n ** (1 / degree) * 2**64) + 2**32
    while root**degree > scaled:
        root = ((degree - 1) * root + scaled // root ** (degree - 1)) // degree
    return root % 2**64


CUBE_ROOTS = tuple(root_fraction(prime, 3) for prime in PRIMES)
SQUARE_ROOTS = tuple(root_fraction(prime, 2) for prime in PRIMES[:16])


@dataclass(frozen=True)
class Family:
    """The compression function at one word size."""

    ring: Ring
    k: tuple[int, ...]
    big_sigma: tuple[tuple[int, int, int], tuple[int, int, int]]
    small_sigma: tuple[tuple[int, int, int], tuple[int, int, int]]

    def plus_big(self, total: Value, which: int, x: Value) -> Value:
        """One rotation is taken out of the XOR: with a plain `+`, NVIDIA's GPUs rotate and add in one instruction."""
        rotr, (first, second, third) = self.ring.rotr, self.big_sigma[which]
        return total + rotr(x ^ rotr(x, second - first) ^ rotr(x, third - first), first)

    def small(self, which: int, x: Value) -> Value:
        first, second, shift = self.small_sigma[which]
        return self.ring.rotr(x, first) ^ self.ring.rotr(x, second) ^ x >> shift

    def schedule(self, block: Sequence[Value]) -> Iterator[Value]:
        w = list(block)
        for t in range(len(self.k)):
            if t >= 16:
                w.append(self.ring.add(w[t - 16], w[t - 7], self.small(0, w[t - 15]), self.small(1, w[t - 2])))
            yield w[t]

    def rounds(self, state: Sequence[Value], w: Iterable[Value]) -> list[Value]:
        add = self.ring.add
        a, b, c, d, e, f, g, h = state
        for k_t, w_t in zip(self.k, w, strict=True):
            t1 = self.plus_big(add(w_t, k_t, h, choose(e, f, g)), 1, e)
            a, b, c, d, e, f, g, h = self.plus_big(add(majority(a, b, c), t1), 0, a), a, b, c, add(d, t1), e, f, g
        return [add(old, new) for old, new in zip(state, (a, b, c, d, e, f, g, h), strict=True)]

    def hash(self, digest_bits: int, initial: Iterable[int]) -> Hash:
        name, bits = f"sha{digest_bits}", self.ring.bits
        return Hash(name, bits, tuple(initial), digest_bits // 8, self.schedule, self.rounds)


SMALL = Family(W32, tuple(k >> 32 for k in CUBE_ROOTS[:64]), ((2, 13, 22), (6, 11, 25)), ((7, 18, 3), (17, 19, 10)))
LARGE = Family(W64, CUBE_ROOTS, ((28, 34, 39), (14, 18, 41)), ((1, 8, 7), (19, 61, 6)))

SHA224 = SMALL.hash(224, (root % 2**32 for root in SQUARE_ROOTS[8:]))
SHA256 = SMALL.hash(256, (root >> 32 for root in SQUARE_ROOTS[:8]))
SHA384 = LARGE.hash(384, SQUARE_ROOTS[8:])
SHA512 = LARGE.hash(512, SQUARE_ROOTS[:8])
