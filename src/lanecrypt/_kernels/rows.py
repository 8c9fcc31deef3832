"""Finding rows, and the kernels that check, order, lay out and pack them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Self

from .._ir import (
    Pointer,
    Public,
    Target,
    Value,
    Variable,
    Variables,
    Word,
    barrier,
    current,
    group_of,
    items,
    join,
    loop,
    maximum,
    minimum,
    otherwise,
    parameter,
    select,
    shared,
    thread,
    together,
    when,
    word,
)
from .access import either, read, write

NO_ROW = 2**64 - 1
_FIELDS: tuple[tuple[int, Callable[[Word, Word], Word]], ...] = (
    (0, operator.add), (0, operator.add), (NO_ROW, minimum), (0, maximum), (0, operator.or_), (NO_ROW, minimum),
)  # fmt: skip
"""How each field of a survey starts, and how it takes in a row."""
SURVEY_FIELDS = len(_FIELDS)
_PAGE = 4096


@dataclass(frozen=True, eq=False)
class Rows:
    """Messages inside `data`: from starts[i] to ends[i], or `width` bytes every `stride` if those are absent."""

    data: Pointer
    starts: Public
    ends: Public
    valid: Public
    """A byte for each row, zero for a null. It may be absent."""
    index_size: Value
    stride: Word
    width: Word
    count: Word

    @classmethod
    def declare(cls) -> Self:
        pointers = Pointer.declare(), Public.declare(), Public.declare(), Public.declare()
        return cls(*pointers, *[parameter("scalar") for _ in range(4)])

    def bounds(self, indices: Sequence[Word]) -> list[tuple[Word, Word]]:
        like = [word(0, 64)] * (2 * len(indices))

        def listed(bits: int) -> list[Word]:
            return [side.load(i * (bits // 8), bits).to(64) for i in indices for side in (self.starts, self.ends)]

        both = either(
            self.index_size == 0,
            lambda: [i * self.stride + extra for i in indices for extra in (0, self.width)],
            lambda: either(self.index_size == 4, lambda: listed(32), lambda: listed(64), like),
            like,
        )
        return list(zip(both[::2], both[1::2], strict=True))

    def present(self, indices: Sequence[Word]) -> list[Word]:
        """Whether each row is not null."""
        ones = [word(1)] * len(indices)
        flags = either(
            self.valid.size == 0, lambda: ones, lambda: [self.valid.load(i, 8).to(32) for i in indices], ones
        )
        return [flag != 0 for flag in flags]

    def locate(self, indices: Sequence[Word]) -> list[Pointer]:
        """The rows' bytes. A null row has none."""
        bounds = self.bounds(indices)
        sizes = Variables([end - start for start, end in bounds])
        with when(self.valid.size != 0):
            sizes.values = [
                select(self.valid.load(i, 8) != 0, n, 0) for i, n in zip(indices, sizes.values, strict=True)
            ]
        rows = [self.data.slice(start, size) for (start, _), size in zip(bounds, sizes.values, strict=True)]
        if current().target.gpu:
            return rows
        # Rows from several allocations come as addresses from 0. Then only a row's last page is known to exist.
        reaches = Variables([word(row.reach) for row in rows])
        with when(self.data.address() == 0):
            reaches.values = [select(row.size == 0, 0, row.size + (-row.address(row.size) & _PAGE - 1)) for row in rows]
        return [replace(row, reach=reach) for row, reach in zip(rows, reaches.values, strict=True)]

    def row(self, index: Word) -> Pointer:
        return self.locate([index])[0]


class Order(Public):
    """The order in which to take rows, as 32-bit indices. If it is absent, they are taken as they come."""

    def indices(self, positions: Sequence[Word]) -> list[Word]:
        listed = list(positions)
        return either(self.size == 0, lambda: listed, lambda: [self.load(4 * i).to(64) for i in listed], listed)

    def batch(self, first: Word, width: int, count: Word) -> list[Word]:
        """`width` rows for as many lanes. Spare lanes repeat the last row, which does no harm."""
        return self.indices([first, *[minimum(first + lane, count - 1) for lane in range(1, width)]])


@dataclass(frozen=True, eq=False)
class Resize:
    """The size of a row's result: add `grow`, round down to a multiple of `block`, take off `shrink` and trims[i]."""

    grow: Word
    block: Word
    shrink: Word
    trims: Public

    @classmethod
    def declare(cls) -> Self:
        return cls(parameter("scalar"), parameter("scalar"), parameter("scalar"), Public.declare())

    def size(self, index: Word, size: Word, present: Word) -> Word:
        none = [word(0, 64)]
        (trim,) = either(self.trims.size == 0, lambda: none, lambda: [self.trims.load(index, 8).to(64)], none)
        rounded = size + self.grow & -self.block
        return select(present, rounded - minimum(self.shrink + trim, rounded), 0)


def _cases(rows: Rows, resize: Resize) -> Iterator[tuple[Rows, Resize]]:
    """Trace a loop once for each common kind of rows, so that a CPU need not ask their kind at every row."""
    if current().target.gpu:
        yield rows, resize
        return
    plain = (rows.valid.size == 0) & (resize.trims.size == 0) & (rows.index_size != 0)
    for index_size in 4, 8:
        with when(plain & (rows.index_size == index_size)):
            known = replace(rows, index_size=index_size, valid=rows.valid.slice(0, 0))
            yield known, replace(resize, trims=resize.trims.slice(0, 0))
    with when(~plain):
        yield rows, resize


def survey(target: Target, /, rows: Rows, resize: Resize, run: Word, out: Public) -> None:
    """Summarise each run of `run` rows. Nulls count only as to whether their bounds are sound.

    The fields are the bytes in the rows and in their results, the least and the greatest size, the OR of the
    sizes, and the first row that runs backwards or out of the data.
    """
    threads = group_of(128, team=128)
    partial = shared(8 * SURVEY_FIELDS * threads, "public")
    for item in items():
        first, fields = item * run, Variables([word(start, 64) for start, _ in _FIELDS])

        def include(values: Sequence[Word]) -> None:
            fields.values = [merge(a, b) for (_, merge), a, b in zip(_FIELDS, fields.values, values, strict=True)]

        for some, sizing in _cases(rows, resize):
            for i in together(minimum(run, rows.count - first)):
                ((start, end),), (present,) = some.bounds([first + i]), some.present([first + i])
                size, unsound = select(present, end - start, 0), (end < start) | (end > rows.data.size)
                result = sizing.size(first + i, size, present)
                include([size, result, select(present, size, NO_ROW), size, size, select(unsound, first + i, NO_ROW)])
        partial.store(8 * SURVEY_FIELDS * thread(), join(fields.values))
        barrier()
        with when(thread() == 0):
            for other in loop(1, threads):
                include(partial.load(8 * SURVEY_FIELDS * other, 64, SURVEY_FIELDS).split())
            out.store(8 * SURVEY_FIELDS * item, join(fields.values))
        barrier()


def lay_out(
    target: Target, /, rows: Rows, resize: Resize, run: Word, firsts: Public, index_size: Word, out: Public
) -> None:
    """Write the count + 1 offsets of the results, given the offset at which each run begins.

    A group goes through its run in steps. Each thread adds up a few rows, and learns what those before it have.
    """
    threads = group_of(32, team=32)
    few, totals = 8 if target.gpu else 1, shared(8 * threads, "public")

    def put(i: Value, offset: Word) -> None:
        with when(index_size == 4):
            out.store(4 * i, offset.to(32))
        with otherwise():
            out.store(8 * i, offset)

    for item in items():
        offset, stop = Variable(firsts.load(8 * item, 64)), minimum(item * run + run, rows.count)
        with when((item == 0) & (thread() == 0)):
            put(0, offset.value)
        for some, sizing in _cases(rows, resize):
            for first in loop(item * run, stop, few * threads):
                mine = [first + thread().to(64) * few + i for i in range(few)]
                inside = [minimum(i, stop - 1) for i in mine]
                each = zip(mine, inside, some.bounds(inside), some.present(inside), strict=True)
                ends = [
                    *accumulate(sizing.size(j, end - start, real & (i < stop)) for i, j, (start, end), real in each)
                ]
                totals.store(8 * thread(), ends[-1])
                barrier()
                others = totals.load(0, 64, threads).split()
                before = sum((select(thread() > t, total, 0) for t, total in enumerate(others)), offset.value)
                barrier()
                for i, end in zip(mine, ends, strict=True):
                    with when(i < stop):
                        put(i + 1, before + end)
                offset.value = sum(others, offset.value)


def longest_first(target: Target, /, rows: Rows, out: Public) -> None:
    """Write an Order that puts rows of like size in neighbouring lanes, by a counting sort of each window.

    A CPU's window is small so that its rows stay in cache, and so that every thread gets long and short rows.
    """
    window, classes = 1 << 16 if target.gpu else 1 << 11, 256
    group_of(1024, team=1024)
    places = shared(4 * classes, "public")

    def place_of(i: Word) -> Word:
        """Eight classes to an octave, like a tiny floating-point number, counted from the largest."""
        size, exponent = minimum(word(rows.row(i).size) >> 4, 2**31).to(32), word(0)
        for step in 16, 8, 4, 2, 1:
            shift = select(size >> step >= 8, step, 0)
            size, exponent = size >> shift, exponent + shift
        return 4 * (classes - 1 - (8 * exponent + size))

    for first in items(window):
        count = minimum(rows.count - first, window)
        for each in together(classes):
            places.store(4 * each, word(0))
        barrier()
        for i in together(count):
            places.fetch_add(place_of(first + i), 1)
        barrier()
        with when(thread() == 0):
            before = Variable(first.to(32))
            for at in loop(0, 4 * classes, 4):
                members = places.load(at)
                places.store(at, before.value)
                before.value += members
        barrier()
        for i in together(count):
            out.store(4 * places.fetch_add(place_of(first + i), 1).to(64), (first + i).to(32))
        barrier()


def pack(target: Target, /, rows: Rows, out: Rows) -> None:
    """Copy each row to its place in `out`."""
    group_of(128)
    for i in items():
        source, sink = rows.row(i), out.row(i)
        for at in loop(0, word(source.size), 16):
            write(sink, at, read(source, at, 16))


def gather(target: Target, size: int, rank: int, /, source: Pointer, axes: Public, out: Pointer) -> None:
    """Copy a strided array in C order, `size` bytes at a time. `axes` has (extent, stride), innermost first."""
    group_of(256)
    for i in items():
        rest, at = i, word(0, 64)
        for axis in range(rank):
            extent, stride = axes.load(16 * axis, 64, 2).split()
            outer = rest // extent if axis < rank - 1 else 0
            rest, at = word(outer, 64), at + (rest - outer * extent) * stride
        out.store(i * size, source.load(at, min(8 * size, 32), max(size // 4, 1)))
