"""The Merkle-Damgard construction, as the kernels of `chains` take it."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..._ir.control import Variables, barrier, group_of, loop, otherwise, thread, when
from ..._ir.memory import Pointer, shared
from ..._ir.program import Target, current
from ..._ir.words import Value, Word, minimum, select, wide, word
from ..._kernels.lanes import Lanes
from ..._primitives.merkle_damgard import Hash
from ..._primitives.sha_instructions import instructions_for
from ..chains.core import Core, Padding


class Compressor(Core):
    algorithm: Hash

    def __init__(self, algorithm: Hash, target: Target, *, many: bool) -> None:
        # Sixteen lanes with rotations and three-input logic outrun the SHA instructions.
        self.instructions = None if many and target.vector_bits == 512 else instructions_for(algorithm, target)
        lanes = None
        if self.instructions:
            current().narrow, lanes = True, Lanes(32, 2 if many else 1, span=4)
        super().__init__(algorithm, target, many=many, lanes=lanes)

    def compress(self, state: Sequence[Word], block: Sequence[Word]) -> list[Word]:
        if self.instructions:
            return self.instructions(state, block)
        # As ints, the initial state and the padding fold into the round constants.
        folded = ([x.folded() for x in each] for each in (state, block))
        return [word(x, self.lanes.bits) for x in self.algorithm.compress(*folded)]

    def padding(self, sizes: Sequence[Value], before: Value) -> Padding:
        return _WithLength(self, sizes, before)

    def chain(self, state: Variables, block: Callable[[Word], list[Word]], blocks: Word) -> None:
        if current().target.gpu:
            return _chain_beside_schedules(self.algorithm, state, block, blocks)
        super().chain(state, block, blocks)


class _WithLength(Padding):
    """FIPS 180-4, section 5.1."""

    mark = 0x80

    def __init__(self, core: Compressor, sizes: Sequence[Value], before: Value) -> None:
        super().__init__(core, sizes, room=core.algorithm.block_size // 8)
        lanes, bits = core.lanes, 8 * (self.size + before)
        halves = [0 if lanes.bits == 64 else lanes.fit(bits >> 32), lanes.fit(bits)]
        self.length = halves if core.algorithm.big_endian else halves[::-1]

    def close(self, block: list[Word], is_last: Value) -> None:
        lanes = self.core.lanes
        for place, half in zip((14, 15), self.length, strict=True):
            i = place // lanes.span
            block[i] = select(is_last & (lanes.positions(i) == place), half, block[i])


def _chain_beside_schedules(
    algorithm: Hash, state: Variables, block: Callable[[Word], list[Word]], blocks: Word
) -> None:
    """The second warp expands a batch of schedules while thread 0 runs the rounds of the batch before."""
    batch, step = 16, algorithm.bits // 8
    rounds = len(list(algorithm.schedule([0] * 16)))
    group_of(64, team=64)
    schedules, helper = shared(2 * batch * rounds * step), wide(thread() - 32)

    def schedule_of(j: Word) -> Pointer:
        return schedules.slice((j % (2 * batch)).to(32) * (rounds * step), rounds * step)

    for first in loop(0, blocks + batch, batch):
        with when((helper < batch) & (first + helper < blocks)):
            place = schedule_of(first + helper)
            for t, w_t in enumerate(algorithm.schedule(block(first + helper))):
                place.store(t * step, word(w_t))
        with otherwise(), when((thread() == 0) & (first > 0)):
            for j in loop(first - batch, minimum(first, blocks)):
                quads = [schedule_of(j).load(at, algorithm.bits, 16 // step) for at in range(0, rounds * step, 16)]
                w = [lane for quad in quads for lane in quad.split()]
                state.values = [word(x) for x in algorithm.rounds(state.values, w)]
        barrier()
