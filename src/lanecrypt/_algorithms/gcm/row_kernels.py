"""AES-GCM with a row in each lane, and the check that decrypted rows are UTF-8."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce

from ..._ir import (
    Keys,
    Pointer,
    Public,
    Target,
    Value,
    Variable,
    Word,
    byteswap,
    constant,
    group_of,
    items,
    join,
    loop,
    maximum,
    minimum,
    select,
    shuffle,
    when,
    word,
)
from ..._kernels.access import Reader, available, read, write, zero_past, zeros
from ..._kernels.rows import Order, Rows
from ..aes.cores import aes_core
from .ghash import Field, block_of, element, field_for, hash_key, twist
from .kernels import NONCE_SIZE, TAG_SIZE, differs, lengths


def _cut(blocks: Sequence[Word], messages: Sequence[Pointer], at: Value) -> Word:
    return join([zero_past(x, available(message, at, 16)) for x, message in zip(blocks, messages, strict=True)])


def _per_element(values: Sequence[Value]) -> Word:
    return shuffle([join(values, 64)], [lane // 2 for lane in range(2 * len(values))])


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
            self.absorb(element(_cut(Reader(messages).read(at, 16), messages, at)), at < _per_element(sizes))

    def close(self, associated: Sequence[Value], text: Sequence[Value]) -> Word:
        self.absorb(join(list(map(lengths, associated, text))))
        return block_of(self.total.value)


def gcm_rows(
    target: Target, key_size: int, decrypt: bool, own_keys: bool, /,
    rows: Rows, out: Rows, ivs: Rows, aads: Rows, key_rows: Rows, order: Order, header: Word,
    verdicts: Public, failed: Public, keys: Keys,
) -> None:  # fmt: skip
    """A sealed row is the first `header` bytes of its IV (none or all), its ciphertext and its tag.

    Decryption writes a verdict for each row, 1 if it is good. A bad one is zeroed, and sets `failed`.
    """
    width = 1 if target.gpu else 4
    group_of(256)
    core, field = aes_core(target, key_size, False), field_for(target)
    for first in items(width):
        indices = order.batch(first, width, rows.count)
        given, made, associated = rows.locate(indices), out.locate(indices), aads.locate(indices)
        nonces = [iv.slice(0, select(header != 0, minimum(header, iv.size), iv.size)) for iv in ivs.locate(indices)]
        plain, sealed = (made, given) if decrypt else (given, made)
        bodies = [row.slice(minimum(header, row.size), text.size) for row, text in zip(sealed, plain, strict=True)]
        if own_keys:
            schedule = core.own_keys(Reader(key_rows.locate(indices)).read(0, 32))
            h = twist(element(core.apply([zeros(16 * width)], schedule)[0]))
        else:
            schedule, h = core.shared_keys(keys), hash_key(keys).repeat(width)

        first_blocks = Reader(nonces).read(0, 16)
        start = _first_counter(_Hash(field, h), nonces, first_blocks)
        ghash, sizes = _Hash(field, h), [word(text.size) for text in plain]
        ghash.absorb_all(associated)
        reader, counter, ends = (Reader(bodies if decrypt else plain), Variable(byteswap(start)), _per_element(sizes))
        (mask,) = core.apply([start], schedule)
        for at in loop(0, reduce(maximum, sizes), 16):
            counter.value += constant([0, 0, 0, 1] * width)
            blocks = join(reader.read(at, 16))
            result = blocks ^ core.apply([byteswap(counter.value)], schedule)[0]
            for sink, block in zip(plain if decrypt else bodies, result.split(4), strict=True):
                write(sink, at, block)
            ghash.absorb(element(_cut((blocks if decrypt else result).split(4), plain, at)), at < ends)
        tags = (ghash.close([each.size for each in associated], sizes) ^ mask).split(4)

        for lane, present in enumerate(rows.present(indices)):
            room = sealed[lane].size >= header + TAG_SIZE
            place = bodies[lane].slice(sizes[lane], TAG_SIZE)
            if decrypt:
                good = Variable(word(0))
                with when(room):
                    good.value = select(differs(tags[lane], read(place, 0, TAG_SIZE)), 0, 1)
                verdicts.store(indices[lane], good.value.to(8))
                with when(present & (good.value == 0)):
                    _reject(plain[lane], failed)
            else:
                with when(present):
                    write(place, 0, tags[lane])
                    with when(header != 0):
                        write(sealed[lane].slice(0, NONCE_SIZE), 0, first_blocks[lane][:3])


def _first_counter(ghash: _Hash, ivs: Sequence[Pointer], first_blocks: Sequence[Word]) -> Word:
    """J0 (section 7.1)."""
    counter = Variable(join([join([block[:3], byteswap(word(1))]) for block in first_blocks]))
    sizes = [word(iv.size) for iv in ivs]
    with when(reduce(operator.or_, [size != NONCE_SIZE for size in sizes])):
        ghash.absorb_all(ivs)
        hashed = ghash.close([0] * len(ivs), sizes).view(64)
        counter.value = select(_per_element(sizes) == NONCE_SIZE, counter.value.view(64), hashed).view(32)
    return counter.value


def _reject(row: Pointer, failed: Public) -> None:
    failed.store(0, word(1))
    for at in loop(0, word(row.size)):
        row.store(at, constant(0, 8))


def check_utf8(target: Target, /, rows: Rows, verdicts: Public, failed: Public) -> None:
    """Reject each row that is not UTF-8 (Unicode, table 3-7). Only that verdict steers a branch."""
    group_of(128)
    for index in items():
        row, before, errors = rows.row(index), Variable(zeros(16).view(8)), Variable(zeros(16).view(8))
        for at in loop(0, word(row.size) + 1, 16):  # The zero after the end exposes a sequence that is cut short.
            byte = zero_past(read(row, at, 16), available(row, at, 16)).view(8)
            one, two, three = (shuffle([before.value, byte], range(16 - back, 32 - back)) for back in (1, 2, 3))
            misplaced = ((one >= 0xC0) | (two >= 0xE0) | (three >= 0xF0)) ^ (byte & 0xC0 == 0x80)
            overlong = (byte & 0xFE == 0xC0) | ((one == 0xE0) & (byte < 0xA0)) | ((one == 0xF0) & (byte < 0x90))
            no_scalar = (byte >= 0xF5) | ((one == 0xED) & (byte > 0x9F)) | ((one == 0xF4) & (byte > 0x8F))
            errors.value, before.value = errors.value | (misplaced | overlong | no_scalar).to(8), byte
        with when(differs(errors.value.view(32), zeros(16))):
            verdicts.store(index, constant(0, 8))
            _reject(row, failed)
