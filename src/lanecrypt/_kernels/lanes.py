"""Several messages side by side in the lanes of a vector, as the hash kernels need them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from .._ir.control import otherwise, when
from .._ir.memory import Pointer
from .._ir.words import Value, Word, constant, join, select, shuffle, weave, word
from .access import write

_ROWS_AHEAD = 32


@dataclass(frozen=True)
class Lanes:
    """`width` messages at once, with `span` consecutive words of each in one vector.

    A GPU thread has one message. Vector units have a span of 1, and SHA instructions a span of 4.
    """

    bits: int
    width: int
    span: int = 1

    def spread(self, values: Sequence[Value]) -> Value:
        """One value for each message, in that message's lanes."""
        if all(isinstance(value, int) for value in values) and len(set(values)) == 1:
            return values[0]
        return self.fit(join([word(value, self.bits).to(self.bits) for value in values]))

    def fit(self, values: Value) -> Value:
        """The same, for values that are in one vector already."""
        if isinstance(values, int):
            return values
        return shuffle([values.to(self.bits)], [lane for lane in range(values.lanes) for _ in range(self.span)])

    def positions(self, vector: int) -> Value:
        """For each lane of the vector with this number, which word of its message it holds."""
        first = vector * self.span
        return first if self.span == 1 else constant(list(range(first, first + self.span)) * self.width, self.bits)

    def vectors_for(self, size: int) -> int:
        """How many hold `size` bytes of each message."""
        return -(-8 * size // (self.bits * self.span))

    def gather(self, messages: Sequence[Word]) -> list[Word]:
        """From the bytes of each message, a multiple of 8, to vectors."""
        if (size := messages[0].size) % 16:
            return self.gather([join([each, each[-2:]]) for each in messages])[: self.vectors_for(size)]
        count = 128 // self.bits
        pieces = [[piece.view(self.bits) for piece in message.split(4)] for message in messages]
        if self.span > 1:
            return [join(column) for column in zip(*pieces, strict=True)]
        if self.width == 1:
            return [lane for piece in pieces[0] for lane in piece.split()]
        squares = [[join(column[row::count]) for row in range(count)] for column in zip(*pieces, strict=True)]
        return [vector for square in squares for vector in _transpose(square)]

    def scatter(self, vectors: Sequence[Word]) -> list[Word]:
        """The inverse of `gather`. Each message's bytes are rounded up to a multiple of 16."""
        count = 128 // self.bits
        if self.span > 1:
            return [join([vector[i : i + count] for vector in vectors]) for i in range(0, count * self.width, count)]
        padded = [*vectors, *vectors[: -len(vectors) % count]]
        if self.width == 1:
            return [join([vector.view(32) for vector in padded])]
        squares = [_transpose(padded[i : i + count]) for i in range(0, len(padded), count)]
        places = [divmod(message, count) for message in range(self.width)]
        return [join([square[row].view(32)[4 * at : 4 * at + 4] for square in squares]) for at, row in places]

    def broadcast(self, message: Word) -> list[Word]:
        """Like `gather`, for the same bytes in every message."""
        return [part.repeat(self.width) for part in message.view(self.bits).split(self.span)]

    def update(self, active: Value, new: Sequence[Value], old: Sequence[Word]) -> list[Word]:
        """The new state for messages that are not yet finished. A message on its own always is active."""
        return [select(True if self.width == 1 else active, a, b) for a, b in zip(new, old, strict=True)]

    def cut(self, vectors: Sequence[Word], size: Value, end_mark: Value = 0) -> list[Word]:
        """Keep `size` bytes of each message's little-endian words, then put `end_mark`, then zeros."""
        step = self.bits // 8
        whole, shift = size // step, 8 * (size & step - 1)
        keep, mark = (1 << shift) - 1, end_mark << shift
        places = [self.positions(i) for i in range(len(vectors))]
        return [
            select(place < whole, vector, select(place == whole, vector & keep | mark, 0))
            for place, vector in zip(places, vectors, strict=True)
        ]


def _transpose(square: Sequence[Word]) -> list[Word]:
    """Transpose in each 128 bits of the vectors. It takes only the interleaving that every vector unit has."""
    rows, count = list(square), len(square)
    halves = [[half + i // 2 + i % 2 * count for i in range(count)] for half in (0, count // 2)]
    for _ in range(count // 2):
        rows = [weave(rows[i], rows[i + count // 2], half) for i in range(count // 2) for half in halves]
    return rows


def in_order(vectors: Sequence[Word]) -> list[Word]:
    """From 32-bit words with a message in each lane, to whole vectors that hold those messages end to end."""
    lanes = vectors[0].lanes
    squares = [_transpose(vectors[i : i + 4]) for i in range(0, len(vectors), 4)]
    rows = [[square[row] for square in squares] for row in range(4)]
    # Each step takes the even and the odd quads of two vectors, which is one instruction.
    even, odd = ([i for i in range(2 * lanes) if i // 4 % 2 == parity] for parity in (0, 1))
    for _ in range(lanes.bit_length() - 3):
        rows = [
            [shuffle(row[i : i + 2], quads) for quads in (even, odd) for i in range(0, len(row), 2)] for row in rows
        ]
    each = len(vectors) // lanes
    return [vector for at in range(0, len(squares), each) for row in rows for vector in row[at : at + each]]


@dataclass(frozen=True, eq=False)
class Digests:
    """Where digests go: end to end, as bytes or as lower-case hex."""

    data: Pointer
    hex: Word

    def put(self, indices: Sequence[Word], digests: Sequence[Word], size: int) -> None:
        """Lanes write in bursts between long computations, which a CPU's own prefetching does not foresee."""
        for index in indices:
            self.data.prefetch((index + _ROWS_AHEAD) * size << self.hex)
        with when(self.hex == 0):
            for index, digest in zip(indices, digests, strict=True):
                write(self.data.slice(index * size, size), 0, digest[: size // 4])
        with otherwise():
            for index, digest in zip(indices, digests, strict=True):
                text = join([_hex(piece) for piece in digest.split(4)])
                write(self.data.slice(index * 2 * size, 2 * size), 0, text[: size // 2])


def _hex(piece: Word) -> Word:
    """32 digits from 16 bytes, with no table. Adding 6 carries out of exactly the nibbles that are letters."""
    high, low = ((nibbles & 0x0F0F0F0F).view(8) for nibbles in (piece >> 4, piece))
    pairs = [shuffle([high, low], [half + i // 2 + i % 2 * 16 for i in range(16)]).view(32) for half in (0, 8)]
    return join([x + 0x30303030 + (x + 0x06060606 >> 4 & 0x01010101) * 39 for x in pairs])
