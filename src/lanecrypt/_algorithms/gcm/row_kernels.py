"""AES-GCM with a row in each lane."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce

from ..._ir.control import Variable, group_of, items, loop, when
from ..._ir.memory import Keys, Pointer, Public
from ..._ir.program import Target
from ..._ir.words import Value, Word, byteswap, constant, join, maximum, select, word
from ..._kernels.access import LaneReader, available, write, zero_past, zeros
from ..._kernels.rows import Order, Rows
from ..aead.kernels import NONCE_SIZE, SealedLanes
from ..aes.cores import aes_core
from .ghash import Field, block_of, element, field_for, hash_key, per_element, twist
from .kernels import first_counter, lengths


def _cut(blocks: Sequence[Word], messages: Sequence[Pointer], at: Value) -> Word:
    return join([zero_past(x, available(message, at, 16)) for x, message in zip(blocks, messages, strict=True)])


class _Hash:
    """GHASH of one message in each lane."""

    def __init__(self, field: Field, h: Word) -> None:
        self.field, self.h, self.total = field, h, Variable(zeros(h.size).view(64))

    def absorb(self, elements: Word, active: Value = True) -> None:
        product = self.field.multiply(self.total.value ^ elements, self.h)
        self.total.value = select(self.h.lanes == 2 or active, product, self.total.value)

    def absorb_all(self, messages: Sequence[Pointer]) -> None:
        sizes = [word(message.size) for message in messages]
        for at in loop(0, reduce(maximum, sizes), 16):
            self.absorb(element(_cut(LaneReader(messages).read(at, 16), messages, at)), at < per_element(sizes))

    def close(self, associated: Sequence[Value], text: Sequence[Value]) -> Word:
        self.absorb(join(list(map(lengths, associated, text))))
        return block_of(self.total.value)


def gcm_rows(
    target: Target, key_size: int, decrypt: bool, own_keys: bool, summed: bool, /,
    rows: Rows, out: Rows, ivs: Rows, aads: Rows, key_rows: Rows, order: Order, header: Word,
    long: Word, sums: Pointer, verdicts: Public, failed: Public, keys: Keys,
) -> None:  # fmt: skip
    """See `KeyedAead.launch_rows`."""
    width = 1 if target.gpu else 4
    group_of(256)
    core, field = aes_core(target, key_size, False), field_for(target)
    for first in items(width):
        indices = order.batch(first, width, rows.count)
        lanes, associated = SealedLanes(decrypt, indices, rows, out, ivs, header), aads.locate(indices)
        if own_keys:
            schedule = core.expand(LaneReader(key_rows.locate(indices)).read(0, 32))
            h = twist(element(core.apply([zeros(16 * width)], schedule)[0]))
        else:
            schedule, h = core.shared_keys(keys), hash_key(keys).repeat(width)

        start = _first_counter(_Hash(field, h), lanes.ivs, lanes.nonces)
        ghash, sizes = _Hash(field, h), lanes.sizes
        ghash.absorb_all(associated)
        left = [select(size < long, size, 0) for size in sizes] if summed else sizes
        if summed:
            done = [
                select(aad.size == 0, 0, (size - rest + 15) // 16)
                for aad, size, rest in zip(associated, sizes, left, strict=True)
            ]
            ghash.total.value = field.advance(ghash.total.value, h, done) ^ join(
                [sums.load(16 * i, 64, 2) for i in indices]
            )
        reader, counter, ends = LaneReader(lanes.sources), Variable(byteswap(start)), per_element(left)
        (mask,) = core.apply([start], schedule)
        for at in loop(0, reduce(maximum, left), 16):
            counter.value += constant([0, 0, 0, 1] * width)
            blocks = join(reader.read(at, 16))
            result = blocks ^ core.apply([byteswap(counter.value)], schedule)[0]
            for sink, block in zip(lanes.sinks, result.split(4), strict=True):
                write(sink, at, block)
            ghash.absorb(element(_cut((blocks if decrypt else result).split(4), lanes.bodies, at)), at < ends)
        lanes.close((ghash.close([each.size for each in associated], sizes) ^ mask).split(4), verdicts, failed)


def _first_counter(ghash: _Hash, ivs: Sequence[Pointer], first_blocks: Sequence[Word]) -> Word:
    """J0 (section 7.1)."""
    counter = Variable(join([first_counter(block) for block in first_blocks]))
    sizes = [word(iv.size) for iv in ivs]
    with when(reduce(operator.or_, [size != NONCE_SIZE for size in sizes])):
        ghash.absorb_all(ivs)
        hashed = ghash.close([0] * len(ivs), sizes).view(64)
        counter.value = select(per_element(sizes) == NONCE_SIZE, counter.value.view(64), hashed).view(32)
    return counter.value
