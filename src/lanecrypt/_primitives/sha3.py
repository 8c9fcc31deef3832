"""Keccak-f[1600] and SHA-3 (FIPS 202). The state is 25 words of 64 bits, of which A[x, y] is number x + 5y."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from .._ir.words import W64, Value
from .chained import ChainedHash

State = Sequence[Value]
PLACES = [(x, y) for y in range(5) for x in range(5)]


def _offsets() -> list[int]:
    """Algorithm 2."""
    offsets, x, y = [0] * 25, 1, 0
    for t in range(24):
        offsets[x + 5 * y] = (t + 1) * (t + 2) // 2 % 64
        x, y = y, (2 * x + 3 * y) % 5
    return offsets


def _rc() -> Iterator[int]:
    """Algorithm 5, for each t in turn: a shift register with feedback x^8 + x^6 + x^5 + x^4 + 1."""
    r = 1
    while True:
        yield r & 1
        r = r << 1 ^ (r >> 7) * 0x171


OFFSETS, _RC = _offsets(), [*islice(_rc(), 7 * 24)]
ROUND_CONSTANTS = [sum(_RC[j + 7 * i] << 2**j - 1 for j in range(7)) for i in range(24)]


def theta(a: State) -> State:
    c = [a[x] ^ a[x + 5] ^ a[x + 10] ^ a[x + 15] ^ a[x + 20] for x in range(5)]
    turned = [W64.rotl(column, 1) for column in c]
    # The standard's D is not formed, since a gate takes three inputs at the price of two.
    return [a[x + 5 * y] ^ c[(x - 1) % 5] ^ turned[(x + 1) % 5] for x, y in PLACES]


def rho(a: State) -> State:
    return [W64.rotl(lane, offset) for lane, offset in zip(a, OFFSETS, strict=True)]


def pi(a: State) -> State:
    return [a[(x + 3 * y) % 5 + 5 * x] for x, y in PLACES]


def chi(a: State) -> State:
    return [a[x + 5 * y] ^ (~a[(x + 1) % 5 + 5 * y] & a[(x + 2) % 5 + 5 * y]) for x, y in PLACES]


def iota(a: State, round_constant: Value) -> State:
    return [a[0] ^ round_constant, *a[1:]]


def rnd(a: State, round_constant: Value) -> State:
    """Section 3.3."""
    return iota(chi(pi(rho(theta(a)))), round_constant)


def keccak_f(a: State) -> State:
    for round_constant in ROUND_CONSTANTS:
        a = rnd(a, round_constant)
    return a


@dataclass(frozen=True, eq=False)
class Sponge(ChainedHash):
    """Keccak with a capacity of twice the digest (section 6.1). The digest fits in the first block squeezed."""

    name: str
    digest_size: int
    bits, initial, big_endian = 64, (0,) * 25, False

    @property
    def block_size(self) -> int:
        """The rate."""
        return 200 - 2 * self.digest_size

    def absorb(self, state: State, block: Sequence[Value], f: Callable[[State], State] = keccak_f) -> State:
        """Algorithm 8, step 6."""
        return f([*(a ^ b for a, b in zip(state, block, strict=False)), *state[len(block) :]])


SHA3_224, SHA3_256, SHA3_384, SHA3_512 = (Sponge(f"sha3-{bits}", bits // 8) for bits in (224, 256, 384, 512))
