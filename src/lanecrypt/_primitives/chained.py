"""What a Merkle-Damgard hash and a sponge have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod


class ChainedHash(ABC):
    """A hash that folds one block after another into a state of words, whose first bytes end as the digest."""

    name: str
    bits: int
    initial: tuple[int, ...]
    digest_size: int
    big_endian: bool

    @property
    @abstractmethod
    def block_size(self) -> int: ...

    @property
    def initial_bytes(self) -> bytes:
        """The initial state, spelled as a digest is."""
        return b"".join(x.to_bytes(self.bits // 8, "big" if self.big_endian else "little") for x in self.initial)
