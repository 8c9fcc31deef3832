"""BLAKE3 kernels: a group for each tile of a long message, or a lane for each short row."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce

from ..._ir.control import Variable, Variables, barrier, group_of, items, loop, otherwise, thread, together, when
from ..._ir.memory import Keys, Pointer, Public, private, shared
from ..._ir.program import Target
from ..._ir.words import Value, Word, constant, join, maximum, minimum, select, word
from ..._kernels.access import LaneReader, available, either, read
from ..._kernels.lanes import Digests, Lanes
from ..._kernels.rows import Order, Rows
from ..._primitives.blake3 import BLOCK_SIZE, CHUNK_END, CHUNK_SIZE, CHUNK_START, PARENT, ROOT, compress

TILE_LEVELS = 8
TILE_NODES = 1 << TILE_LEVELS
"""A tile is a subtree of up to this many chunks, or of as many chaining values from a level of tiles below."""


class _Tree:
    """Chunks and parents for a vector of lanes. `mode` is the flag of keyed hashing, or 0."""

    def __init__(self, target: Target, keys: Keys, mode: Word) -> None:
        self.lanes, self.keys, self.mode = Lanes(32, target.vector_bits // 32), keys, mode.to(32)

    def key(self) -> list[Word]:
        return self.lanes.broadcast(self.keys.load(0, 32, 8))

    def chunk(self, messages: Sequence[Pointer], counters: Sequence[Word], root: Value) -> list[Word]:
        """The chaining value of the first chunk of each message. `root` is the flag for its last block, or 0."""
        lanes, reader = self.lanes, LaneReader(messages)
        sizes = [available(message, 0, CHUNK_SIZE) for message in messages]
        shortest, size = reduce(minimum, sizes), lanes.spread(sizes)
        counter = lanes.spread(counters), lanes.spread([each >> 32 for each in counters])
        state = Variables(self.key())
        for at in loop(0, maximum(reduce(maximum, sizes), 1), BLOCK_SIZE):
            raw, length = lanes.gather(reader.read(at, BLOCK_SIZE)), minimum(size - at, BLOCK_SIZE)
            block = either(at + BLOCK_SIZE <= shortest, lambda: raw, lambda: lanes.cut(raw, length), raw)
            flags = self.mode | select(at == 0, CHUNK_START, 0) | select(size <= at + BLOCK_SIZE, CHUNK_END | root, 0)
            new = compress(state.values, block, counter, length, flags)
            state.values = lanes.update(at < maximum(size, 1), new, state.values)
        return state.values

    def neighbours(self, data: Pointer, counter: Word) -> list[Word]:
        """The same for whole, consecutive chunks on a CPU, which need neither bounds nor an address each."""
        lanes, state = self.lanes, Variables(self.key())
        counters = counter + constant(range(lanes.width), 64)
        for at in loop(0, CHUNK_SIZE, BLOCK_SIZE):
            starts, here = range(0, lanes.width * CHUNK_SIZE, CHUNK_SIZE), data.slice(at, 0)
            for line in range(0, lanes.width * BLOCK_SIZE, BLOCK_SIZE):
                data.slice(at * lanes.width, 0).prefetch(lanes.width * CHUNK_SIZE + line)
            block = lanes.gather([join([here.load(start + i, 32, 4) for i in range(0, 64, 16)]) for start in starts])
            flags = self.mode | select(at == 0, CHUNK_START, 0) | select(at == CHUNK_SIZE - BLOCK_SIZE, CHUNK_END, 0)
            new = compress(state.values, block, (counters.to(32), (counters >> 32).to(32)), BLOCK_SIZE, flags)
            state.values = [word(x) for x in new]
        return state.values

    def parent(self, children: Sequence[Word], root: Value) -> list[Word]:
        return [word(x) for x in compress(self.key(), children, (0, 0), BLOCK_SIZE, self.mode | PARENT | root)]


def blake3_tiles(
    target: Target, /, rows: Rows, firsts: Public, per_row: Word, search_steps: Word, leaves: Word,
    counter: Word, whole: Word, mode: Word, out: Digests, keys: Keys,
) -> None:  # fmt: skip
    """A chaining value for each tile of each row.

    Rows have `per_row` tiles each, unless `firsts` gives the number of each row's first, for a binary search of
    `search_steps` steps. They hold message bytes from chunk `counter` on if `leaves`, and otherwise chaining
    values. If they are `whole` messages, a row of one tile gives its digest, which higher levels pass up unchanged.
    """
    tree = _Tree(target, keys, mode)
    lanes, width = tree.lanes, tree.lanes.width
    group_of(TILE_NODES, team=TILE_NODES)
    half = 32 * (TILE_NODES + 2 * width)  # Levels alternate between two halves. Spare lanes need spare room.
    nodes = shared(2 * half)

    def keep(at: Word, values: Sequence[Word]) -> None:
        for lane, value in enumerate(lanes.scatter(values)):
            nodes.slice(at, half).store(32 * lane, value)

    for tile in items():
        index, number = _row_of(tile, rows, firsts, per_row, search_steps)
        row, node_size = rows.row(index), select(leaves != 0, word(CHUNK_SIZE, 64), 32)
        start = number * node_size * TILE_NODES
        data = row.slice(start, minimum(row.size - start, node_size * TILE_NODES))
        root = select((whole != 0) & (data.size == row.size), ROOT, 0)
        size = word(data.size).to(32)
        count = Variable(select(leaves != 0, maximum((size + CHUNK_SIZE - 1) // CHUNK_SIZE, 1), size // 32))
        with when(leaves != 0):
            whole_batches = 0 if target.gpu else size // (width * CHUNK_SIZE)
            for batch in () if target.gpu else loop(0, whole_batches):
                first = (batch * width).to(64)
                values = tree.neighbours(data.slice(first * CHUNK_SIZE, 0), counter + number * TILE_NODES + first)
                keep(32 * width * batch, values)
            for turn in together((count.value + width - 1) // width - whole_batches):
                batch = turn + whole_batches
                chunks = [minimum(batch * width + lane, count.value - 1).to(64) for lane in range(width)]
                messages = [data.slice(chunk * CHUNK_SIZE, data.size - chunk * CHUNK_SIZE) for chunk in chunks]
                counters = [counter + number * TILE_NODES + chunk for chunk in chunks]
                keep(32 * width * batch, tree.chunk(messages, counters, select(count.value == 1, root, 0)))
        with otherwise():
            for i in together(count.value):
                nodes.store(32 * i, read(data, 32 * i, 32))
        below = Variable(word(0))
        for _ in loop(0, TILE_LEVELS):
            barrier()
            with when(count.value > 1):
                parents = (count.value + 1) // 2
                for batch in together((parents + width - 1) // width):
                    pairs = nodes.slice(below.value + 64 * width * batch, half)
                    children = lanes.gather([pairs.load(64 * lane, 32, 16) for lane in range(width)])
                    paired = lanes.spread([2 * (batch * width + lane) + 1 for lane in range(width)]) < count.value
                    merged = tree.parent(children, select(count.value == 2, root, 0))
                    above = half - below.value + 32 * width * batch
                    keep(above, [select(paired, new, left) for new, left in zip(merged, children, strict=False)])
                count.value, below.value = parents, half - below.value
        barrier()
        with when(thread() == 0):
            out.put([tile], [nodes.load(below.value, 32, 8)], 32)
        barrier()


def _row_of(tile: Word, rows: Rows, firsts: Public, per_row: Word, search_steps: Word) -> list[Word]:
    """A tile's row, and its number in that row."""

    def search() -> list[Word]:
        low, step = Variable(word(0, 64)), Variable(rows.count)
        for _ in loop(0, search_steps):
            step.value = (step.value + 1) // 2
            probe = minimum(low.value + step.value, rows.count - 1)
            low.value = select(firsts.load(8 * probe, 64) <= tile, probe, low.value)
        return [low.value, tile - firsts.load(8 * low.value, 64)]

    return either(firsts.size == 0, lambda: [tile // per_row, tile % per_row], search, [tile, tile])


def blake3_rows(target: Target, /, rows: Rows, order: Order, mode: Word, out: Digests, keys: Keys) -> None:
    """A digest for each row of at most one tile.

    Finished subtrees wait on a stack, one for each set bit of the chunk's number. All lanes are at the same
    chunk, so they agree on the stack's shape. A row's last chunk merges with everything on it.
    """
    tree = _Tree(target, keys, mode)
    lanes, vector = tree.lanes, 4 * tree.lanes.width
    group_of(128)
    stack = private((TILE_LEVELS + 1) * 8 * vector)
    for first in items(lanes.width):
        indices = order.batch(first, lanes.width, rows.count)
        messages = rows.locate(indices)
        lasts = [(maximum(word(message.size).to(32), 1) - 1) // CHUNK_SIZE for message in messages]
        last, digest = lanes.spread(lasts), Variables(tree.key())
        for chunk in loop(0, reduce(maximum, lasts) + 1):
            starts = [minimum(chunk.to(64) * CHUNK_SIZE, message.size) for message in messages]
            rests = [message.slice(at, message.size - at) for message, at in zip(messages, starts, strict=True)]
            value = Variables(tree.chunk(rests, [chunk.to(64)] * lanes.width, select(last == 0, ROOT, 0)))
            ending, height = reduce(operator.or_, [each == chunk for each in lasts]), Variable(word(0))
            for level in loop(0, select(chunk == 0, 0, TILE_LEVELS)):
                carrying = height.value == level
                with when(((chunk >> level & 1) == 1) & (carrying | ending)):
                    left = [stack.load(level * 8 * vector + i * vector, 32, lanes.width) for i in range(8)]
                    merged = tree.parent(left + value.values, select((last == chunk) & (chunk >> level == 1), ROOT, 0))
                    value.values = lanes.update(carrying | (last == chunk), merged, value.values)
                    height.value = select(carrying, level + 1, height.value)
            digest.values = lanes.update(last == chunk, value.values, digest.values)
            with when(chunk < reduce(maximum, lasts)):
                for i, each in enumerate(value.values):
                    stack.store(height.value * 8 * vector + i * vector, each)
        out.put(indices, lanes.scatter(digest.values), 32)
