"""The DES core: blocks are transposed into bit planes, so that permutations and key schedules cost nothing."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..._ir.control import Variables, barrier, loop, together
from ..._ir.memory import Keys, private, shared, table
from ..._ir.program import Target
from ..._ir.words import Word, join, weave, word
from ..._kernels.planes import transpose_bits
from ..._primitives import des
from ..block_modes.core import Core

KeyPlanes = Callable[[Word], Word]
"""The plane of one key bit, from its number among the 56 of each key times four."""


class Des(Core):
    """DES, or triple DES with two or three keys, on 32 blocks for each 32-bit lane."""

    def __init__(self, target: Target, key_size: int, decrypt: bool) -> None:
        self.key_size, self.lanes, self.ternary = key_size, target.vector_bits // 32, target.ternary
        self.register = max(4 * self.lanes, 16)
        self.registers = 256 * self.lanes // self.register
        self.rows, self.row_register = 32 * self.lanes, self.register
        # Which key bit goes where in each round is public, so a table can say it and the rounds can loop.
        schedules = [des.subkeys(range(56 * key, 56 * key + 56)) for key in range(key_size // 8)]
        rounds = schedules[0] if key_size == 8 else schedules[0] + schedules[1][::-1] + schedules[2 % len(schedules)]
        self.schedule = [4 * bit for subkey in (rounds[::-1] if decrypt else rounds) for bit in subkey]

    def shared_keys(self, keys: Keys) -> KeyPlanes:
        bits = [64 * key + (position - 1 ^ 7) for key in range(self.key_size // 8) for position in des.PC1]
        places, masks = table(bits), shared(4 * len(bits))
        for i in together(len(bits)):
            place = places.load(4 * i)
            masks.store(4 * i, -(keys.slice(0, self.key_size).load(place >> 5 << 2) >> place & 1))
        barrier()
        return lambda at: masks.load(at).repeat(self.lanes)

    def own_keys(self, keys: Sequence[Sequence[Word]]) -> KeyPlanes:
        planes = [plane for key in keys for plane in des.permute(self._planes(key), des.PC1)]
        memory = private(4 * self.lanes * len(planes))
        for i, plane in enumerate(planes):
            memory.store(4 * self.lanes * i, plane)
        return lambda at: memory.load(at * self.lanes, 32, self.lanes)

    def apply(self, vectors: Sequence[Word], keys: KeyPlanes) -> list[Word]:
        left, right = map(Variables, des.enter(self._planes(vectors)))
        schedule, round_size = table(self.schedule), 4 * 48
        for stage in loop(0, 4 * len(self.schedule), 16 * round_size):
            for at in loop(stage, stage + 16 * round_size, 2 * round_size):
                for start, (changed, other) in zip((at, at + round_size), ((left, right), (right, left)), strict=True):
                    bits = schedule.slice(start, round_size)
                    planes = des.feistel(changed.values, other.values, lambda i: keys(bits.load(4 * i)), self.ternary)
                    changed.values = [word(plane) for plane in planes]
            left.values, right.values = right.values, left.values
        return self._blocks(des.leave(left.values, right.values))

    def _planes(self, vectors: Sequence[Word]) -> list[Word]:
        """Bit n of a block, as the standard counts, is bit n xor 7 of its two little-endian words."""
        words = [part for vector in vectors for part in vector.split(self.lanes)]
        halves = zip(*[self._unzip(words[i], words[i + 1]) for i in range(0, 64, 2)], strict=True)
        planes = [plane for half in halves for plane in transpose_bits(half)]
        return [planes[n ^ 7] for n in range(64)]

    def _blocks(self, planes: Sequence[Word]) -> list[Word]:
        first, second = (transpose_bits([planes[n ^ 7] for n in range(half, half + 32)]) for half in (0, 32))
        words = [part for pair in zip(first, second, strict=True) for part in self._zip(*pair)]
        count = self.register // (4 * self.lanes)
        return [join(words[i : i + count]) for i in range(0, 64, count)]

    def _unzip(self, a: Word, b: Word) -> list[Word]:
        """The first and the second words of the blocks in a and b."""
        return self._shuffle(a, b, (0, 2, 4, 6), (1, 3, 5, 7))

    def _zip(self, a: Word, b: Word) -> list[Word]:
        return self._shuffle(a, b, (0, 4, 1, 5), (2, 6, 3, 7))

    def _shuffle(self, a: Word, b: Word, *patterns: Sequence[int]) -> list[Word]:
        return [a, b] if self.lanes == 1 else [weave(a, b, pattern) for pattern in patterns]
