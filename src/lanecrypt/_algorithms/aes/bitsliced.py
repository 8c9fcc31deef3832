"""AES with its S-box as a circuit. It looks nothing up, so it is constant-time on any device."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce

from ..._ir.control import Variables, barrier, loop, together
from ..._ir.memory import Keys, private, shared
from ..._ir.program import Target
from ..._ir.words import Value, Word, join, select, word
from ..._kernels.access import zeros
from ..._kernels.planes import transpose_bits
from ..._primitives import aes, aes_planes
from .core import Aes, RoundKeys, fit

_KEY_STEP = 144
"""A round's 32 key planes, and a gap that keeps the threads that store them out of each other's banks."""


class Circuit(Aes):
    """For a few blocks, each with its own key if need be. They stay in columns, and are sliced just for SubBytes."""

    def __init__(self, target: Target, key_size: int, decrypt: bool) -> None:
        super().__init__(key_size, decrypt)
        self.plane = 1 if target.gpu else 4
        self.rows, self.row_register = 2 * self.plane, 32 * self.plane

    def _keep(self, round_keys: list[Word]) -> RoundKeys:
        size, memory = round_keys[0].size, private(sum(key.size for key in round_keys))
        for round_, key in enumerate(round_keys):
            memory.store(size * round_, key)
        return lambda round_: memory.load(size * round_, 32, size // 4)

    def _finish(self, state: list[Word], keys: RoundKeys, first: int) -> list[Word]:
        """A round is hundreds of operations, so the rounds loop."""
        vectors, mix = Variables(state), aes.unmix_column if self.decrypt else aes.mix_column
        for round_ in loop(first, self.rounds + 1):
            bare = [self._substitute(self._shift_rows(vector), self.decrypt) for vector in vectors.values]
            vectors.values = [select(round_ == self.rounds, x, mix(x)) ^ fit(keys(round_), x) for x in bare]
        return vectors.values

    def _shift_rows(self, blocks: Word) -> Word:
        orders = [[self._shifted_from(row, column) for column in range(4)] for row in range(4)]
        return reduce(operator.or_, [blocks.rearrange(order) & 0xFF << 8 * row for row, order in enumerate(orders)])

    def _substitute(self, columns: Word, inverse: bool) -> Word:
        words = columns.split(self.plane)
        planes = transpose_bits(words + [zeros(words[0].size)] * (8 - len(words)))
        result = (aes_planes.unsub_bytes if inverse else aes_planes.sub_bytes)(planes, False)
        return join(transpose_bits([*map(word, result)])[: len(words)])

    def _sub_words(self, columns: Value) -> Value:
        return self._substitute(word(columns), False)


class Bitsliced(Circuit):
    """For eight blocks in each 32-bit lane, under one key. They stay in planes from the first round to the last."""

    def __init__(self, target: Target, key_size: int, decrypt: bool) -> None:
        super().__init__(target, key_size, decrypt)
        self.lanes, self.ternary = target.vector_bits // 32, target.ternary
        self.registers = 8 * self.lanes

    def shared_keys(self, keys: Keys) -> RoundKeys:
        """The whole group must call this, to slice the keys of the middle rounds."""
        round_keys, self.key_planes = super().shared_keys(keys), shared(_KEY_STEP * (self.rounds - 1))
        for i in together(self.rounds - 1):
            columns = word(aes_planes.fold_key(round_keys(i + 1))).split()
            self.key_planes.store(_KEY_STEP * i, join(transpose_bits([x for x in columns for _ in range(8)])))
        barrier()
        return round_keys

    def apply(self, vectors: Sequence[Word], keys: RoundKeys) -> list[Word]:
        if len(vectors) < self.registers:
            return super().apply(vectors, keys)
        mix = aes_planes.unmix_columns if self.decrypt else aes_planes.mix_columns
        planes = Variables(self._planes([block ^ keys(0) for block in vectors]))
        for at in loop(0, self.key_planes.size, _KEY_STEP):
            state = self._substitute_and_shift(planes.values)
            key = [plane.repeat(self.lanes) for plane in self.key_planes.load(at, 32, 32).split()]
            planes.values = _joined(mix(state, _rows(key)))
        return [block ^ keys(self.rounds) for block in self._blocks(_joined(self._substitute_and_shift(planes.values)))]

    def _substitute_and_shift(self, planes: Sequence[Word]) -> aes_planes.State:
        substitute = aes_planes.unsub_bytes if self.decrypt else aes_planes.sub_bytes
        return aes_planes.shift_rows([substitute(row, self.ternary) for row in _rows(planes)], self.decrypt)

    def _planes(self, blocks: Sequence[Word]) -> list[Word]:
        """Column c of a lane's block j is word 8c + j, whose bit 8r + b becomes bit 8c + j of plane 8r + b."""
        return transpose_bits([join([block[c] for block in blocks[j::8]]) for c in range(4) for j in range(8)])

    def _blocks(self, planes: Sequence[Word]) -> list[Word]:
        words = transpose_bits(planes)
        return [join([column[lane] for column in words[j::8]]) for lane in range(self.lanes) for j in range(8)]


def _rows(planes: Sequence[Word]) -> aes_planes.State:
    return [planes[at : at + 8] for at in range(0, 32, 8)]


def _joined(state: aes_planes.State) -> list[Word]:
    return [word(plane) for row in state for plane in row]
