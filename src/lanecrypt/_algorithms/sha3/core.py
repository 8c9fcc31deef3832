"""The sponge, as the kernels of `chains` take it."""

from __future__ import annotations

from collections.abc import Sequence

from ..._ir.control import Variables, loop
from ..._ir.memory import table
from ..._ir.words import Value, Word, select, word
from ..._primitives.chained import ChainedHash
from ..._primitives.sha3 import ROUND_CONSTANTS, Sponge, State, rnd
from ..chains.core import Core, Padding


class Absorber(Core):
    algorithm: Sponge
    unrolled = False

    @classmethod
    def cost(cls, algorithm: ChainedHash) -> int:
        """A permutation takes the same time whatever the rate."""
        return 450 // algorithm.block_size

    def compress(self, state: Sequence[Word], block: Sequence[Word]) -> list[Word]:
        return [word(x) for x in self.algorithm.absorb(state, block, _keccak_f_in_a_loop)]

    def padding(self, sizes: Sequence[Value], before: Value) -> Padding:
        return _Pad101(self, sizes, room=0)


def _keccak_f_in_a_loop(state: State) -> State:
    """The rounds differ only in a constant, so one is compiled."""
    constants = table([half for each in ROUND_CONSTANTS for half in (each % 2**32, each >> 32)])
    a = Variables([word(x) for x in state])
    for at in loop(0, constants.size, 8):
        a.values = [word(x) for x in rnd(a.values, constants.load(at, 64))]
    return a.values


class _Pad101(Padding):
    """SHA-3's suffix 01, and pad10*1 (FIPS 202, appendix B.2). Both of its ones may fall in one byte."""

    mark = 0x06

    def close(self, block: list[Word], is_last: Value) -> None:
        block[-1] = select(is_last, block[-1] | 1 << 63, block[-1])
