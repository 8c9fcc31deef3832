"""Kernels for a chained hash and its HMAC: many rows in lanes, and one long chain."""

from __future__ import annotations

from collections.abc import Iterable

from ..._ir.control import Variables, group_of, items, loop, thread, when
from ..._ir.memory import Keys, Pointer
from ..._ir.program import Target
from ..._ir.words import Value, Word, minimum, select, word
from ..._kernels.access import LaneReader, either, zeros
from ..._kernels.lanes import Digests
from ..._kernels.rows import Order, Rows, Window, view_of
from ..._primitives.chained import ChainedHash
from .core import CORES, Core, state_size

_AHEAD = 1024


def hash_rows(
    target: Target, algorithm: ChainedHash, hmac: bool, threads: int, width: int | None, windowed: bool, /,
    rows: Rows, order: Order, window: Window, states: Pointer, out: Digests, views: Pointer, keys: Keys,
) -> None:  # fmt: skip
    """A digest for each row. With a `width`, every row has that size, so the padding folds into constants.

    HMAC's `keys` are its inner state and then its outer one.
    If it is `windowed`, which only a GPU needs, a row goes on from its place in `states`, and is left there.
    A CPU also fills any `views`, Arrow's 16 bytes for each digest, which would otherwise take a pass over them all.
    """
    core = CORES[type(algorithm)](algorithm, target, many=True)
    lanes, block_size = core.lanes, algorithm.block_size
    group_of(threads, turns=4 if width else 1)
    for first in items(lanes.width):
        indices = [first] if width else order.batch(first, lanes.width, rows.count)
        messages = [rows.data.slice(first * rows.stride, width)] if width else rows.locate(indices)
        reader = LaneReader(messages)
        for message in messages:  # The rows that come next usually lie there.
            message.prefetch(_AHEAD)
        padding = core.padding([message.size for message in messages], block_size if hmac else 0)
        state = Variables(core.state_at(keys) if hmac else core.initial())
        # HMAC's outer block is one more turn of the loop, so that the compression function appears once.
        turns = padding.blocks + hmac
        start: Value = 0
        if windowed:
            start, turns = window.start // block_size, minimum(turns, window.stop // block_size)
            kept = states.slice(state_size(algorithm) * indices[0], state_size(algorithm))
            with when(start != 0):
                state.values = core.state_at(kept)
        steps: Iterable[Value] = range(turns) if isinstance(turns, int) else loop(start, turns)
        for j in steps:
            outer = (j == padding.blocks) if hmac else False
            block = either(
                outer,
                lambda: _outer_block(core, state, keys),
                lambda: padding.block(lanes.gather(reader.read(j * block_size, block_size)), j),
                lanes.broadcast(zeros(block_size)),
            )
            active = padding.number(select(outer, 0, j)) <= padding.last
            state.values = lanes.update(active, core.compress(state.values, block), state.values)
        if windowed:
            kept.store(0, core.spell(state.values)[0])
        out.put(indices, core.spell(state.values[: lanes.vectors_for(algorithm.digest_size)]), algorithm.digest_size)
        if not target.gpu:
            with when(views.size != 0):
                size = algorithm.digest_size << out.hex
                for index in indices:
                    views.store(16 * index, view_of(out.data, index * size, size))


def _outer_block(core: Core, state: Variables, keys: Keys) -> list[Word]:
    """The inner digest as a padded block. The state becomes the outer key's."""
    algorithm, inner = core.algorithm, core.numbers(state.values)
    state.values = core.state_at(keys, state_size(algorithm))
    padding = core.padding([algorithm.digest_size], algorithm.block_size)
    return padding.block((inner * 4)[: core.lanes.vectors_for(algorithm.block_size)], 0)


def chain(target: Target, algorithm: ChainedHash, /, state: Pointer, data: Pointer, before: Word, final: Word) -> None:
    """Fold whole blocks into a state that is spelled as a digest. If they are `final`, pad what is left over."""
    core, size = CORES[type(algorithm)](algorithm, target, many=False), algorithm.block_size
    padding, reader = core.padding([data.size], before), LaneReader([data])
    blocks = select(final != 0, padding.blocks, word(data.size) // size)

    def block(j: Word) -> list[Word]:
        return padding.block(core.lanes.gather(reader.read(j * size, size)), j)

    words = Variables(core.state_at(state))
    core.chain(words, block, blocks)
    with when(thread() == 0):
        state.store(0, core.spell(words.values)[0])
