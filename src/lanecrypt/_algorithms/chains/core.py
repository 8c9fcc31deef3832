"""What a construction supplies to the kernels: its step from one state to the next, and its padding."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import reduce

from ..._ir.control import Variables, loop
from ..._ir.memory import Pointer
from ..._ir.program import Target
from ..._ir.words import Value, Word, byteswap, constant, join, maximum, minimum, select
from ..._kernels.access import either
from ..._kernels.lanes import Lanes
from ..._primitives.chained import ChainedHash

CORES: dict[type[ChainedHash], type[Core]] = {}
"""Each construction enters its own."""


def state_size(algorithm: ChainedHash) -> int:
    """The room for a state in memory, where it is spelled as a digest is."""
    return -(-len(algorithm.initial_bytes) // 16) * 16


class Core(ABC):
    """The fastest way that a target has to fold in the blocks of one message, or of many."""

    unrolled = True
    """Whether the rounds are spelled out. Then constant padding folds into them, and they strain a GPU's cache."""

    def __init__(self, algorithm: ChainedHash, target: Target, *, many: bool, lanes: Lanes | None = None) -> None:
        self.algorithm = algorithm
        self.lanes = lanes or Lanes(algorithm.bits, max(target.vector_bits // algorithm.bits, 1) if many else 1)
        self.vectors = -(-len(algorithm.initial) // self.lanes.span)

    @classmethod
    def cost(cls, algorithm: ChainedHash) -> int:
        """As an Engine's."""
        return 3

    @abstractmethod
    def compress(self, state: Sequence[Word], block: Sequence[Word]) -> list[Word]: ...

    @abstractmethod
    def padding(self, sizes: Sequence[Value], before: Value) -> Padding:
        """For messages of `sizes` bytes that follow `before` bytes."""

    def chain(self, state: Variables, block: Callable[[Word], list[Word]], blocks: Word) -> None:
        """Fold in so many blocks of one message. Thread 0 is left with the state."""
        for j in loop(0, blocks):
            state.values = self.compress(state.values, block(j))

    def numbers(self, vectors: Sequence[Word]) -> list[Word]:
        """From little-endian words to the algorithm's own, or back."""
        return [byteswap(vector) if self.algorithm.big_endian else vector for vector in vectors]

    def state_at(self, memory: Pointer, at: int = 0) -> list[Word]:
        """The same state in every lane."""
        return self.numbers(self.lanes.broadcast(memory.load(at, 32, state_size(self.algorithm) // 4))[: self.vectors])

    def initial(self) -> list[Word]:
        values = [*self.algorithm.initial, 0, 0, 0]
        span, width = self.lanes.span, self.lanes.width
        return [constant(values[i * span : i * span + span] * width, self.lanes.bits) for i in range(self.vectors)]

    def spell(self, state: Sequence[Word]) -> list[Word]:
        """Each message's state as bytes."""
        return self.lanes.scatter(self.numbers(state))


class Padding(ABC):
    """A byte that marks the end, zeros, and what closes the last block, which needs `room` bytes after the mark."""

    mark: int

    def __init__(self, core: Core, sizes: Sequence[Value], room: int) -> None:
        self.core, block, lanes = core, core.algorithm.block_size, core.lanes
        self.unpadded = reduce(minimum, sizes) // block
        self.blocks = (reduce(maximum, sizes) + room) // block + 1
        self.size = size = sizes[0] if len(sizes) == 1 else join(sizes, 64)
        self.whole, self.rest = lanes.fit(size // block), lanes.fit(size % block)
        self.last = lanes.fit((size + room) // block)

    @abstractmethod
    def close(self, block: list[Word], is_last: Value) -> None: ...

    def number(self, value: Value) -> Value:
        return value if isinstance(value, int) else value.to(self.core.lanes.bits)

    def block(self, vectors: list[Word], index: Value) -> list[Word]:
        """Block `index`, from whatever lies where it would be."""
        numbers = self.core.numbers
        return either(index < self.unpadded, lambda: numbers(vectors), lambda: self._padded(vectors, index), vectors)

    def _padded(self, vectors: list[Word], index: Value) -> list[Word]:
        core, lanes, j = self.core, self.core.lanes, self.number(index)
        size = select(j < self.whole, core.algorithm.block_size, select(j == self.whole, self.rest, 0))
        mark = select(j == self.whole, self.mark, 0)
        block = core.numbers(lanes.cut(vectors, size, self.number(mark)))
        self.close(block, j == self.last)
        return block
