"""The kernels that check, order, lay out, pack and erase rows."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from .._ir.control import Variable, Variables, barrier, group_of, items, loop, otherwise, thread, together, when
from .._ir.memory import Public, shared
from .._ir.program import Target, current
from .._ir.words import Value, Word, join, maximum, minimum, select, word
from .._kernels.access import either, read, write, zeros
from .._kernels.rows import Rows, segments

NO_ROW = 2**64 - 1
_FIELDS: tuple[tuple[int, Callable[[Word, Word], Word]], ...] = (
    (0, operator.add), (0, operator.add), (NO_ROW, minimum), (0, maximum), (0, operator.or_), (NO_ROW, minimum),
)  # fmt: skip
"""How each field of a survey starts, and how it takes in a row."""
SURVEY_FIELDS = len(_FIELDS)


@dataclass(frozen=True, eq=False)
class Resize:
    """The size of a row's result: add `grow`, round down to a multiple of `block`, take off `shrink` and trims[i]."""

    grow: Word
    block: Word
    shrink: Word
    trims: Public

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


def pack(target: Target, /, rows: Rows, out: Rows, parts: Word) -> None:
    """Copy each row to its place in `out`."""
    group_of(128)
    for index, start, stop in segments(out, parts):
        source, sink = rows.row(index), out.row(index)
        for at in loop(start, stop, 16):
            write(sink, at, read(source, at, 16))


def erase(target: Target, /, rows: Rows, verdicts: Public, parts: Word) -> None:
    """Zero each row whose verdict is zero."""
    group_of(128)
    for index, start, stop in segments(rows, parts):
        ((first, end),) = rows.bounds([index])
        row = rows.data.slice(first, end - first)
        for at in loop(start, select(verdicts.load(index, 8) == 0, stop, start), 16):
            write(row, at, zeros(16))
