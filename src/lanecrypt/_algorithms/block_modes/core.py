"""What a block cipher supplies to the modes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from ..._ir.memory import Keys
from ..._ir.program import Target
from ..._ir.words import Word
from ..._runtime import Memory, Queue

Keystream = Callable[[Word], list[Word]]
"""The encryption of consecutive counter blocks, from the 32-bit count of the first."""


def xor(a: Sequence[Word], b: Sequence[Word]) -> list[Word]:
    return [x ^ y for x, y in zip(a, b, strict=True)]


class Core(ABC):
    """The cipher inside a kernel. It works on `registers` vectors of `register` bytes, which hold whole blocks."""

    register: int
    registers: int
    rows: int
    row_register: int
    """How many rows one thread takes at once, and the bytes in each vector of their blocks."""

    @abstractmethod
    def shared_keys(self, keys: Keys) -> Any:
        """A schedule for `apply`, from what `BlockCipher.expand` wrote."""

    @abstractmethod
    def own_keys(self, parts: Sequence[Sequence[Word]]) -> Any:
        """A schedule with a key for each block. Each block's worth of the keys comes laid out as the blocks are."""

    @abstractmethod
    def apply(self, vectors: Sequence[Word], schedule: Any) -> list[Word]: ...

    def keystream(self, schedule: Any, nonce: Word, changing_byte: int | None) -> Keystream:
        raise NotImplementedError


class BlockCipher(ABC):
    name: str
    key_size: int
    block_size: int
    cost: int
    lane_window: int
    """The bytes that one GPU thread encrypts in a launch, which must stay well under 100 ms."""
    timing_safe_in_openssl: bool
    openssl_needs: frozenset[str] = frozenset()

    @abstractmethod
    def row_core(self, target: Target, decrypt: bool, own_keys: bool) -> Core:
        """Like `message_cores`, it also asks for the size of group that suits it."""

    @abstractmethod
    def message_cores(self, target: Target, decrypt: bool) -> list[Core]:
        """One, or two that keep different units of a GPU busy. The second has wider tiles, and one team uses it."""

    @abstractmethod
    def expand(self, queue: Queue, key: Memory, decrypt: bool) -> Memory:
        """The Keys of its kernels, on the host."""

    @abstractmethod
    def in_openssl(self, key: Any) -> Any:
        """The cryptography package's object for a key."""
