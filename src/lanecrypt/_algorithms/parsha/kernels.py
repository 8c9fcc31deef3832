"""PARSHA-256 as independent trees, and a chain through their roots.

The rounds never reorder their entries. So at height t, each run of 2^(t-1) leaves grows into a tree of its own, a
level in each round. Tree k's leaves come in round k, but tree 0's in round 1. Entry 0 starts as the root of tree 0,
and takes in each other root with 32 message bytes. Those 64 bytes are a link, and the chain of links is SHA-256's own.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ..._ir.control import Variables, group_of, items, loop, otherwise, when
from ..._ir.memory import Pointer, private
from ..._ir.program import Target
from ..._ir.words import Word, constant, join, maximum, minimum, select, word
from ..._kernels.access import LaneReader, either, zeros
from ..._kernels.lanes import Digests
from ..._kernels.rows import Order, Rows, Window
from ..._primitives.sha2 import SHA256
from ..merkle_damgard.core import Compressor

MOST_LEVELS = 8
"""How many a launch can climb."""
_AHEAD = 256


@dataclass(frozen=True, eq=False)
class Forest:
    """`count` messages of `leaves` leaves each, whose trees have their roots at level `top`.

    A stream's message comes in parts. Then `rows` lacks the `before` bytes that rounds up to `done` took, whose
    entries are in `old`, and those of round `until` go to `new`.
    """

    rows: Rows
    order: Order
    count: Word
    leaves: Word
    top: Word
    before: Word
    done: Word
    until: Word
    old: Pointer
    new: Pointer


class _Subtrees:
    """One in each lane. Their numbers are vectors that rise from lane to lane. A node is named by any leaf below it."""

    def __init__(self, core: Compressor, iv_bits: int, forest: Forest, rows: Word, first_leaf: Word) -> None:
        self.core, self.lanes, self.forest, self.first_leaf = core, core.lanes, forest, first_leaf
        self.iv, self.leaf_size = core.initial()[: iv_bits // 32 // core.lanes.span], 96 - iv_bits // 8
        self.leaves, self.top, self.done, self.until = (
            each.to(32) for each in (forest.leaves, forest.top, forest.done, forest.until)
        )
        self.messages = forest.rows.locate(forest.order.indices(rows.to(64).split()))
        self.sizes = join([row.size for row in self.messages])
        self.round = maximum(first_leaf >> self.top, 1)  # That of the leaves.
        self.nodes = self.round - 1 << self.top  # Those that take their bytes before the leaves do.

    def climb(self, low: Word, high: Word, below: Callable[[Word], list[Word]]) -> list[Word]:
        """Depth first. Leaves and nodes share one compression function, as two would outgrow the instruction cache."""
        core, value = self.core, Variables(self.core.initial())
        vector = value.values[0].size
        stack = private((MOST_LEVELS + 1) * core.vectors * vector)  # Left children wait here.
        start = minimum(maximum(self.done, self.round[-1] + low) - self.round[-1], high)  # What lies below is done.
        place = Variables([word(0), start])

        def slots(level: Word) -> list[Word]:
            return [((level - low) * core.vectors + j) * vector for j in range(core.vectors)]

        def left() -> list[Word]:
            return [stack.load(slot, 32, vector // 4) for slot in slots(child)]

        for _ in loop(1, 2 << high - start):
            i, level = place.values
            leaf, child = self.first_leaf + i, maximum(level, 1) - 1
            right = leaf >> child << child
            with when((level == start) & (level != 0)), when(low != 0):
                value.values = below(minimum(leaf, self.leaves - 1) >> low)
            with otherwise():
                is_due = (self.round[-1] + level > self.done) & (self.round[0] + level <= self.until)
                with when(is_due & (right[0] < self.leaves)):
                    block = either(
                        level == 0,
                        lambda: self.take(leaf, self.nodes, self.leaf_size) + self.iv,
                        lambda: left() + value.values + self.node_bytes(leaf, level),
                        3 * core.initial(),
                    )
                    value.values = core.compress(block[: core.vectors], block[core.vectors :])
                with when((level != 0) & (right[-1] >= self.leaves)):  # With no right child, the left one moves up.
                    paired = self.lanes.fit(right) < self.leaves
                    value.values = [select(paired, *pair) for pair in zip(value.values, left(), strict=True)]
            self.exchange(value, leaf, level)
            with when(i >> level & 1 == 0):
                for slot, each in zip(slots(level), value.values, strict=True):
                    stack.store(slot, each)
                place.values = [i + (1 << start), start]
            with otherwise():
                place.values = [i, level + 1]
        return value.values

    def node_bytes(self, leaf: Word, level: Word) -> list[Word]:
        """Each node of the rounds before has left one entry fewer. After the last leaves, every round halves them."""
        past = self.round + level - 1
        with_leaves = minimum(past, self.leaves - 1 >> self.top)
        leaves = minimum(with_leaves + 1 << self.top, self.leaves)
        entries = (leaves - (with_leaves - 1 << self.top) - 1 >> past - with_leaves) + 1
        return self.take(leaves, leaves - entries + (leaf - self.nodes >> level), 32)

    def take(self, leaves: Word, nodes: Word, size: int) -> list[Word]:
        """The message bytes that follow those of so many leaves and nodes, with zeros past the end."""
        lanes = self.lanes
        starts = minimum(leaves.to(64) * self.leaf_size + nodes.to(64) * 32 - self.forest.before, self.sizes)
        least = counts = minimum(self.sizes - starts, size).to(32)
        while least.lanes > 1:
            least = minimum(*least.split(least.lanes // 2))
        slices = [row.slice(at, size) for row, at in zip(self.messages, starts.split(), strict=True)]
        for each in slices:
            each.prefetch(_AHEAD)

        def whole() -> list[Word]:
            return lanes.gather(LaneReader([replace(each, reach=size) for each in slices]).read(0, size))

        def cut() -> list[Word]:
            rests = [replace(each, size=count) for each, count in zip(slices, counts.to(64).split(), strict=True)]
            return lanes.cut(lanes.gather(LaneReader(rests).read(0, size)), lanes.fit(counts))

        return self.core.numbers(either(least == size, whole, cut, lanes.broadcast(zeros(size))))

    def exchange(self, value: Variables, leaf: Word, level: Word) -> None:
        """Where a stream left off, take the entry from then. Where it leaves off now, keep the entry."""
        lanes, rounds, places = self.lanes, self.round + level, (32 * (leaf - self.nodes >> level)).split()
        with when((rounds[0] <= self.done) & (self.done <= rounds[-1])):
            old = lanes.gather([self.forest.old.load(place, 32, 8) for place in places])
            value.values = lanes.update(lanes.fit(rounds) == self.done, old, value.values)
        with when((rounds[0] <= self.until) & (self.until <= rounds[-1])):
            for place, round_, entry in zip(places, rounds.split(), lanes.scatter(value.values), strict=True):
                with when(round_ == self.until):
                    self.forest.new.store(place, entry)


def _load(core: Compressor, table: Pointer, places: Sequence[Word], size: int) -> list[Word]:
    return core.numbers(core.lanes.gather([table.load(size * place, 32, size // 4) for place in places]))


def parsha_trees(
    target: Target, iv_bits: int, /, forest: Forest, low: Word, high: Word, below: Pointer, above: Pointer
) -> None:
    """The nodes at level `high`, from those at level `low` or from the leaves up. At the top they become links.

    A table has the first node of every message, then the second, and so on.
    """
    core, count = Compressor(SHA256, target, many=True), forest.count.to(32)
    group_of(128)
    last, is_top = ((forest.leaves - 1 >> high) + 1).to(32) * count - 1, high == forest.top
    for first in items(core.lanes.width):
        numbers = minimum(first.to(32) + constant(range(core.lanes.width)), last)
        columns = numbers // count
        rows = numbers - columns * count
        trees = _Subtrees(core, iv_bits, forest, rows, columns << high.to(32))
        nodes = trees.climb(
            low.to(32), high.to(32), lambda j: _load(core, below, (j * count + rows).to(64).split(), 32)
        )
        places = (numbers.to(64) * select(is_top, word(64, 64), 32)).split()
        for place, node in zip(places, core.spell(nodes), strict=True):
            above.store(place, node)
        with when(is_top & (columns[-1] != 0)):
            for place, rest in zip(places, core.spell(trees.node_bytes(trees.first_leaf, trees.top + 1)), strict=True):
                above.store(place + 32, rest)


def parsha_chains(target: Target, /, forest: Forest, links: Pointer, window: Window, out: Digests) -> None:
    """The digest of each message. Between windows of links, its chain waits in place of the first."""
    core, count = Compressor(SHA256, target, many=True), forest.count
    lanes, trees = core.lanes, (forest.leaves - 1 >> forest.top) + 1
    group_of(128)
    for first in items(lanes.width):
        places = [minimum(first + lane, count - 1) for lane in range(lanes.width)]
        chain = Variables(_load(core, links, [2 * place for place in places], 32))
        for k in loop(window.start + 1, minimum(window.stop + 1, trees)):
            chain.values = core.compress(chain.values, _load(core, links, [k * count + place for place in places], 64))
        with when(window.stop < trees):
            for place, value in zip(places, core.spell(chain.values), strict=True):
                links.store(64 * place, value)
        with otherwise():
            indices = forest.order.indices(places)
            bits = 8 * join([row.size for row in forest.rows.locate(indices)])
            words = [lanes.positions(i) for i in range(16 // lanes.span)]
            length = [select(at == 15, lanes.fit(bits), select(at == 14, lanes.fit(bits >> 32), 0)) for at in words]
            out.put(indices, core.spell(core.compress(chain.values, [word(x) for x in length])), 32)
