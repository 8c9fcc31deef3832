"""Kernels for a chained hash and its HMAC: many rows in lanes, and one long chain."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial

from ..._ir.control import Variables, group_of, items, loop, thread, when
from ..._ir.memory import Keys, Pointer
from ..._ir.program import Target, current
from ..._ir.words import Value, Word, minimum, select, word
from ..._kernels.access import LaneReader, available, either, zeros
from ..._kernels.lanes import Digests
from ..._kernels.rows import Order, Rows, Window, view_of
from ..._primitives.chained import ChainedHash
from .core import CORES, Core, state_size

PADS = 0x36, 0x5C
_AHEAD = 1024
_Keyed = tuple[Callable[[], list[Word]], Callable[[], list[Word]]]
"""HMAC's states after its inner and its outer block, each fetched where it is wanted."""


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
    one_key: _Keyed = (lambda: core.state_at(keys), lambda: core.state_at(keys, state_size(algorithm)))
    group_of(threads)
    _digests(core, (lambda _: one_key) if hmac else None, width, windowed, rows, order, window, states, out, views)


def hmac_rows(
    target: Target, algorithm: ChainedHash, windowed: bool, /,
    rows: Rows, order: Order, window: Window, states: Pointer, out: Digests, views: Pointer,
    keys: Rows, hashed: Pointer,
) -> None:  # fmt: skip
    """The same with a key for each row. If any is longer than a block, `hashed` has the digests of them all."""
    core = CORES[type(algorithm)](algorithm, target, many=True)
    group_of(128)
    _digests(core, partial(_own_keys, core, keys, hashed), None, windowed, rows, order, window, states, out, views)


def _own_keys(core: Core, keys: Rows, hashed: Pointer, indices: list[Word]) -> _Keyed:
    """FIPS 198-1, section 4, as far as the first block of each hash."""
    lanes, block_size, digest_size = core.lanes, core.algorithm.block_size, core.algorithm.digest_size
    own = keys.locate(indices)
    size = lanes.spread([available(key, 0, block_size + 1) for key in own])
    long, key = size > block_size, Variables(lanes.gather(LaneReader(own).read(0, block_size)))
    with when(hashed.size != 0):
        digests = LaneReader([hashed.slice(i * digest_size, digest_size) for i in indices]).read(0, block_size)
        key.values = [select(long, a, b) for a, b in zip(lanes.gather(digests), key.values, strict=True)]
    k0 = core.numbers(lanes.cut(key.values, select(long, digest_size, size)))
    inner, outer = Variables(core.initial()), Variables(core.initial())
    for turn in loop(0, 2):
        pad = select(turn == 0, *(word(each * 0x0101010101010101, lanes.bits) for each in PADS))
        inner.values, outer.values = outer.values, core.compress(core.initial(), [x ^ pad for x in k0])
    return lambda: inner.values, lambda: outer.values


def _digests(
    core: Core, keying: Callable[[list[Word]], _Keyed] | None, width: int | None, windowed: bool,
    rows: Rows, order: Order, window: Window, states: Pointer, out: Digests, views: Pointer,
) -> None:  # fmt: skip
    algorithm, lanes, block_size, hmac = core.algorithm, core.lanes, core.algorithm.block_size, keying is not None
    for first in items(lanes.width):
        indices = [first] if width else order.batch(first, lanes.width, rows.count)
        first_state, outer_state = keying(indices) if keying else (core.initial, core.initial)
        messages = [rows.data.slice(first * rows.stride, width)] if width else rows.locate(indices)
        reader = LaneReader(messages)
        for message in messages:  # The rows that come next usually lie there.
            message.prefetch(_AHEAD)
        padding = core.padding([message.size for message in messages], block_size if hmac else 0)
        state = Variables(first_state())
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
                lambda: _outer_block(core, state, outer_state()),
                lambda: padding.block(lanes.gather(reader.read(j * block_size, block_size)), j),
                lanes.broadcast(zeros(block_size)),
            )
            active = padding.number(select(outer, 0, j)) <= padding.last
            state.values = lanes.update(active, core.compress(state.values, block), state.values)
        if windowed:
            kept.store(0, core.spell(state.values)[0])
        out.put(indices, core.spell(state.values[: lanes.vectors_for(algorithm.digest_size)]), algorithm.digest_size)
        if not current().target.gpu:
            with when(views.size != 0):
                size = algorithm.digest_size << out.hex
                for index in indices:
                    views.store(16 * index, view_of(out.data, index * size, size))


def _outer_block(core: Core, state: Variables, outer: list[Word]) -> list[Word]:
    """The inner digest as a padded block. The state becomes the outer key's."""
    algorithm, inner = core.algorithm, core.numbers(state.values)
    state.values = outer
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
