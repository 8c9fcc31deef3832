"""How a team takes a text: a tile at a time, which is one block of keystream for each thread or vector lane.

Poly1305 sees a tile as `runs` runs of 16-byte blocks, with one block of each run in each of its `width` lanes. It
reads them from a copy that the team keeps, so it checks the very bytes that were decrypted.
"""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise

from ..._ir.control import barrier, group_of, loop, otherwise, thread, when
from ..._ir.memory import Pointer, private, shared
from ..._ir.program import Target
from ..._ir.words import Value, Word, constant, join, minimum, select, weave
from ..._kernels.access import PREFETCH_DISTANCE, either, funnel, read, write, zero_past, zeros
from ..._kernels.lanes import in_order
from ..._primitives.chacha20 import BLOCK_SIZE


class Tiling(ABC):
    size: int
    width: int
    lanes: int
    """How many of Poly1305's lanes one word holds."""
    counts: Word
    """Which of the tile's blocks of keystream this thread makes."""
    places: Word
    """Which block of each run its lanes take, in 64 bits."""

    @property
    def runs(self) -> int:
        return self.size // (16 * self.width)

    @abstractmethod
    def xor(self, given: Pointer, made: Pointer, at: Word, stream: Sequence[Word]) -> None:
        """Encrypt or decrypt the tile at this offset, and keep its ciphertext."""

    @abstractmethod
    def kept(self, run: Value, count: Word | None = None) -> list[Word]:
        """The halves of the kept blocks of one run. With a `count`, the run has zeros after so many bytes."""

    @abstractmethod
    def total(self, limbs: Sequence[Word]) -> list[Word]:
        """The sum of each limb over the team's lanes. A barrier must come before the next text."""


def tiling_for(target: Target, decrypt: Word) -> Tiling:
    return (_OnWarp if target.gpu else _InVectors)(target, decrypt)


def _sum_of_lanes(x: Word) -> Word:
    while x.lanes > 1:
        x = reduce(operator.add, x.split(x.lanes // 2))
    return x


class _InVectors(Tiling):
    def __init__(self, target: Target, decrypt: Word) -> None:
        register = target.vector_bits // 8
        self.size, self.width, self.lanes = 16 * register, register // 8, register // 8
        self.counts = constant(range(register // 4))
        self.places = constant([lane // 2 + lane % 2 * self.lanes // 2 for lane in range(self.lanes)], 64)
        self.both = private(2 * self.size)
        self.sealed = self.both.slice(select(decrypt != 0, 0, self.size), self.size)

    def xor(self, given: Pointer, made: Pointer, at: Word, stream: Sequence[Word]) -> None:
        vectors = {i * vector.size: vector for i, vector in enumerate(in_order(stream))}
        with when(at + self.size <= given.size):
            source, sink = given.slice(at, 0), made.slice(at, 0)
            for start, vector in vectors.items():
                for end in (source, sink) if start % 64 == 0 else ():
                    end.prefetch(start + PREFETCH_DISTANCE)
                sink.store(start, self._keep(start, source.load(start, 32, vector.lanes), vector))
        with otherwise():
            for start, vector in vectors.items():
                self.both.store(self.size + start, vector)
            for i in loop(0, given.size - at, 16):
                write(made, at + i, self._keep(i, read(given, at + i, 16), self.both.load(self.size + i, 32, 4)))

    def _keep(self, at: Value, text: Word, stream: Word) -> Word:
        self.both.store(at, text)
        self.both.store(self.size + at, result := text ^ stream)
        return result

    def kept(self, run: Value, count: Word | None = None) -> list[Word]:
        blocks = self.sealed.load(16 * self.width * run, 32, 4 * self.width)
        one, other = (blocks if count is None else zero_past(blocks, count)).view(64).split(self.lanes)
        return [weave(one, other, (0, 2)), weave(one, other, (1, 3))]

    def total(self, limbs: Sequence[Word]) -> list[Word]:
        return [*map(_sum_of_lanes, limbs)]


_RUN = 32 * 16
_PLANE = _RUN + 32
"""The padding puts the four quarters of a block of keystream in different banks."""


class _OnWarp(Tiling):
    """A group is one warp. Its keystream goes through shared memory, so that each access to the text is contiguous.

    So does its result, which leaves in aligned blocks wherever the sink starts: an age header may have any size.
    No address depends on a secret.
    """

    size, width, lanes = 32 * BLOCK_SIZE, 32, 1

    def __init__(self, target: Target, decrypt: Word) -> None:
        group_of(32, team=32)
        self.counts, self.places, self.own = thread(), thread().to(64), 16 * thread()
        self.stream, self.both = shared(4 * _PLANE), shared(2 * self.size + _RUN)
        self.source = self.both.slice(self.own, self.size)
        self.result = self.both.slice(self.own, 0).slice(self.size, _RUN + self.size)
        """It starts with the last run of the tile before."""
        self.sealed = self.both.slice(self.own + select(decrypt != 0, 0, self.size + _RUN), self.size)

    def xor(self, given: Pointer, made: Pointer, at: Word, stream: Sequence[Word]) -> None:
        for i, quarter in enumerate(join(stream).split(4)):
            self.stream.slice(self.own, 16).store(i * _PLANE, quarter)
        barrier()
        self.result.store(0, self.result.load(self.size, 32, 4))
        # A tile at either end goes by blocks, unless it is whole and the sink has no ragged edge.
        skew, stop = made.address().to(32) & 15, at + self.size
        inner = ((at != 0) & (stop < given.size)) | ((skew == 0) & (stop <= given.size))
        at += self.own.to(64)
        with when(inner):
            for run, block in enumerate(self._whole_blocks(given.slice(at, 0), given.address().to(32))):
                self._keep(run, block)
        with otherwise():
            for turn in loop(0, self.runs):
                self._keep(turn, read(given, at + (_RUN * turn).to(64), 16))
        barrier()
        with when(inner):
            lagging = self.both.slice(self.own + (self.size + _RUN) - skew, 0)
            for run, block in enumerate(self._whole_blocks(lagging, -skew)):
                made.slice(at - skew.to(64), 0).store(_RUN * run, block)
        with otherwise():
            for start in loop(select(at < _RUN, _RUN, 0), _RUN + self.size, _RUN):
                write(made, at + start.to(64) - _RUN, self.result.load(start, 32, 4))

    def _keep(self, run: Value, block: Word) -> None:
        stream = self.stream.slice(thread() % 4 * _PLANE + thread() // 4 * 16, 0).load(_RUN // 4 * run, 32, 4)
        self.source.store(_RUN * run, block)
        self.result.store(_RUN * run + _RUN, block ^ stream)

    def _whole_blocks(self, data: Pointer, address: Word) -> list[Word]:
        """This thread's block of each run. Only the lowest bits of the address matter."""
        starts, like = range(0, self.size, _RUN), [zeros(16)] * self.runs

        def by(step: int) -> list[Word]:
            return [join([data.load(at + i, 32, step // 4) for i in range(0, 16, step)]) for at in starts]

        def by_words() -> list[Word]:
            skip = address & 3
            aligned = data.slice(-skip.to(64), 0)
            fifth = aligned.slice(skip + 15 & -4, 0)  # If it would hold no byte of the block, it is the fourth again.
            words = [[*(aligned.load(at + i) for i in range(0, 16, 4)), fifth.load(at)] for at in starts]
            return [join([funnel(low, high, skip) for low, high in pairwise(each)]) for each in words]

        return either(
            address & 7 == 0, lambda: either(address & 8 == 0, lambda: by(16), lambda: by(8), like), by_words, like
        )

    def kept(self, run: Value, count: Word | None = None) -> list[Word]:
        block = self.sealed.load(_RUN * run, 32, 4)
        if count is not None:
            block = zero_past(block, minimum(count - minimum(count, self.own), 16))
        return block.view(64).split()

    def total(self, limbs: Sequence[Word]) -> list[Word]:
        for i, limb in enumerate(limbs):
            self.stream.slice(4 * thread(), 4).store(128 * i, limb.to(32))
        barrier()
        return [_sum_of_lanes(self.stream.load(128 * i, 32, 32)).to(64) for i in range(len(limbs))]
