"""PARSHA-256 kernels. Each makes `per_row` entries for every row, and a row's entries lie `stride` bytes apart.

A row is a message, or one round of a long message: the steady rounds all have the same shape, so one launch
can do one level of the trees in all of them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

from ..._ir.control import group_of, items
from ..._ir.memory import Pointer
from ..._ir.program import Target
from ..._ir.words import Word, constant, join, minimum, select, word
from ..._kernels.access import LaneReader, available, either
from ..._kernels.lanes import Digests
from ..._kernels.rows import Order, Rows
from ..._primitives.sha2 import SHA256
from ..merkle_damgard.core import Compressor


@dataclass(frozen=True, eq=False)
class Entries:
    """`count` entries in all, whose message bytes begin at `offset` in each row."""

    rows: Rows
    order: Order
    count: Word
    per_row: Word
    stride: Word
    offset: Word

    def batches(self, width: int) -> Iterator[tuple[list[Word], list[Word]]]:
        """For each lane, the position of its row and its entry's number in that row."""
        group_of(128)
        for first in items(width):
            numbers = [minimum(first + lane, self.count - 1).to(32) for lane in range(width)]
            rows = [number // self.per_row.to(32) for number in numbers]
            columns = [number - row * self.per_row.to(32) for number, row in zip(numbers, rows, strict=True)]
            yield [row.to(64) for row in rows], [column.to(64) for column in columns]

    def slices(self, core: Compressor, rows: Sequence[Word], columns: Sequence[Word], size: int) -> list[Word]:
        """Each entry's `size` message bytes, with zeros past the end of the message."""
        messages = self.rows.locate(self.order.indices(rows))
        starts = [minimum(self.offset + j * size, row.size) for row, j in zip(messages, columns, strict=True)]
        rests = [row.slice(at, row.size - at) for row, at in zip(messages, starts, strict=True)]
        raw = core.lanes.gather(LaneReader(rests).read(0, size))

        def cut() -> list[Word]:
            return core.lanes.cut(raw, core.lanes.spread([available(rest, 0, size) for rest in rests]))

        return core.numbers(either(reduce(minimum, [rest.size for rest in rests]) >= size, lambda: raw, cut, raw))


def _h(core: Compressor, vectors: list[Word]) -> list[Word]:
    return core.compress(vectors[: core.vectors], vectors[core.vectors :])


def parsha_leaves(target: Target, iv_bits: int, /, entries: Entries, above: Pointer) -> None:
    core = Compressor(SHA256, target, many=True)
    for rows, columns in entries.batches(core.lanes.width):
        iv = core.initial()[: iv_bits // 32 // core.lanes.span]
        results = core.spell(_h(core, entries.slices(core, rows, columns, 96 - iv_bits // 8) + iv))
        for row, j, result in zip(rows, columns, results, strict=True):
            above.store(row * entries.stride + 32 * j, result)


def parsha_nodes(
    target: Target, /, entries: Entries, pairs: Word, below: Pointer, below_stride: Word, above: Pointer
) -> None:
    """Entry j merges entries 2j and 2j + 1 from below. From `pairs` on, it is entry 2j unchanged."""
    core = Compressor(SHA256, target, many=True)
    for rows, columns in entries.batches(core.lanes.width):
        places = list(zip(rows, columns, strict=True))
        children = core.numbers(
            core.lanes.gather([below.load(row * below_stride + 64 * j, 32, 16) for row, j in places])
        )
        merged = _h(core, children + entries.slices(core, rows, columns, 32))
        paired = core.lanes.spread(columns) < pairs.to(32)
        results = core.spell([select(paired, new, left) for new, left in zip(merged, children, strict=False)])
        for (row, j), result in zip(places, results, strict=True):
            above.store(row * entries.stride + 32 * j, result)


def parsha_finish(target: Target, /, entries: Entries, before: Word, below: Pointer, out: Digests) -> None:
    """The digest of each row, which is the end of a message that had `before` more bytes."""
    core = Compressor(SHA256, target, many=True)
    for rows, _ in entries.batches(core.lanes.width):
        indices = entries.order.indices(rows)
        lengths = [(8 * (word(row.size) + before)).view(32) for row in entries.rows.locate(indices)]
        block = core.lanes.gather([join([constant([0] * 14), bits[1], bits[0]]) for bits in lengths])
        roots = core.numbers(core.lanes.gather([below.load(row * entries.stride, 32, 8) for row in rows]))
        out.put(indices, core.spell(core.compress(roots, block)), 32)
