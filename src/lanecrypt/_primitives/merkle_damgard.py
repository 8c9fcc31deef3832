"""What MD5, SHA-1 and SHA-2 have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from .._ir.words import Value
from .chained import ChainedHash


@dataclass(frozen=True, eq=False)
class Hash(ChainedHash):
    """A hash that folds blocks of 16 words into a state, and pads with a one bit, zeros and the length."""

    name: str
    bits: int
    initial: tuple[int, ...]
    digest_size: int
    schedule: Callable[[Sequence[Value]], Iterator[Value]]
    """A word for each round, from a block. It is lazy, so that each is computed just before its round."""
    rounds: Callable[[Sequence[Value], Iterable[Value]], list[Value]]
    """The next state, from the state and a schedule."""
    big_endian: bool = True

    @property
    def block_size(self) -> int:
        return 2 * self.bits

    def compress(self, state: Sequence[Value], block: Sequence[Value]) -> list[Value]:
        return self.rounds(state, self.schedule(block))


def choose(x: Value, y: Value, z: Value) -> Value:
    return z ^ (x & (y ^ z))


def parity(x: Value, y: Value, z: Value) -> Value:
    return x ^ y ^ z


def majority(x: Value, y: Value, z: Value) -> Value:
    return y ^ ((x ^ y) & (y ^ z))
