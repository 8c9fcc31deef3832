"""AES-SIV (RFC 5297) with a row in each lane, and one string of associated data. A vector has a block of each row."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce

from ..._ir.control import Variable, group_of, items, loop, when
from ..._ir.memory import Keys, Pointer, Public
from ..._ir.program import Target
from ..._ir.words import Value, Word, byteswap, constant, join, maximum, minimum, select, word
from ..._kernels.access import LaneReader, read, write, zero_past, zeros
from ..._kernels.rows import Order, Rows
from ..aead.kernels import TAG_SIZE, differs, judge
from ..aes.cipher import SCHEDULE_SIZE
from ..aes.core import Aes, RoundKeys
from ..aes.cores import aes_core

COUNTER_MASK = bytes.fromhex("ffffffffffffffff7fffffff7fffffff")
"""The bits of the SIV that make the first counter block (section 2.5)."""

Blocks = Callable[[Word], Word]
"""The block at an offset of each message, with arbitrary bytes past its end."""


def _double(blocks: Word) -> Word:
    """Each big-endian block times x in GF(2^128) (section 2.3)."""
    halves = byteswap(blocks.view(64))
    carries = -(halves >> 63).rearrange((1, 0))
    return byteswap(halves << 1 ^ carries & constant([1, 0x87] * (halves.lanes // 2), 64)).view(32)


def _by_row(numbers: Sequence[Word]) -> Word:
    return join([number.to(32).repeat(4) for number in numbers])


def _cut(blocks: Word, sizes: Sequence[Word], at: Value) -> Word:
    """Zero what lies past each size, in the blocks at this offset."""
    counts = (minimum(size - minimum(size, at), 16).to(32) for size in sizes)
    return join(list(map(zero_past, blocks.split(4), counts)))


def _rotated(blocks: Word, counts: Word) -> Word:
    """Each block's bytes moved towards its end, by its count modulo 16."""
    blocks = select(counts & 8 != 0, blocks.rearrange((2, 3, 0, 1)), blocks)
    blocks = select(counts & 4 != 0, blocks.rearrange((3, 0, 1, 2)), blocks)
    return blocks << 8 * (counts & 3) | blocks.rearrange((3, 0, 1, 2)) >> 1 >> 31 - 8 * (counts & 3)


class _S2v:
    """Section 2.4, over CMAC (SP 800-38B)."""

    def __init__(self, core: Aes, keys: RoundKeys, width: int) -> None:
        self.core, self.keys = core, keys
        self.subkey = _double(self.encrypt(zeros(16 * width)))

    def encrypt(self, blocks: Word) -> Word:
        return self.core.apply([blocks], self.keys)[0]

    def start(self, associated: Sequence[Pointer]) -> Word:
        """D, from the zero block and the associated data."""
        reader, sizes = LaneReader(associated), [word(each.size) for each in associated]
        mac = self._cmac(lambda at: _cut(join(reader.read(at, 16)), sizes, at), sizes, self._closing(sizes))
        return _double(self.encrypt(self.subkey)) ^ mac

    def finish(self, d: Word, text: Blocks, sizes: Sequence[Word]) -> Word:
        """V. D is XORed onto the last 16 bytes of a text. A shorter one is padded, and takes D doubled."""
        short = _by_row([minimum(size, 16) for size in sizes]) < 16
        ending, before = select(short, 0, _rotated(d, _by_row(sizes))), [size - minimum(size, 16) for size in sizes]
        closing = self._closing(sizes) ^ select(short, _double(d ^ self.subkey) ^ self.subkey, 0)
        return self._cmac(lambda at: _cut(text(at) ^ ending, sizes, at) ^ _cut(ending, before, at), sizes, closing)

    def _closing(self, sizes: Sequence[Word]) -> Word:
        """What CMAC adds to a last block: the first subkey if it is whole, and else padding and the second."""
        rests, marks = [size & 15 for size in sizes], constant([0x80808080] * self.subkey.lanes)
        padding = _cut(marks, [rest + 1 for rest in rests], 0) ^ _cut(marks, rests, 0)
        whole = _by_row([(size != 0) & (rest == 0) for size, rest in zip(sizes, rests, strict=True)]) != 0
        return select(whole, self.subkey, _double(self.subkey) ^ padding)

    def _cmac(self, blocks: Blocks, sizes: Sequence[Word], closing: Word) -> Word:
        lasts = [maximum(size, 1) - 1 >> 4 for size in sizes]
        chain, last = Variable(zeros(closing.size)), _by_row(lasts)
        for index in loop(0, reduce(maximum, lasts) + 1):
            chained = self.encrypt(chain.value ^ blocks(16 * index) ^ select(index.to(32) == last, closing, 0))
            chain.value = select(len(sizes) == 1 or index.to(32) <= last, chained, chain.value)
        return chain.value


def _counting(core: Aes, keys: RoundKeys, v: Word, sources: Sequence[Pointer], sinks: Sequence[Pointer]) -> Blocks:
    """CTR, which writes each block that it gives. The mask leaves the low half of the counter no carry to make."""
    width, reader = len(sinks), LaneReader(sources)
    first = byteswap((v & constant(list(COUNTER_MASK) * width, 8).view(32)).view(64))

    def step(at: Word) -> Word:
        counters = byteswap(first + (at >> 4 & constant([0, -1] * width, 64))).view(32)
        result = join(reader.read(at, 16)) ^ core.apply([counters], keys)[0]
        for sink, block in zip(sinks, result.split(4), strict=True):
            write(sink, at, block)
        return result

    return step


def siv_rows(
    target: Target, half: int, decrypt: bool, own_keys: bool, /,
    rows: Rows, out: Rows, aads: Rows, key_rows: Rows, order: Order, verdicts: Public, failed: Public, keys: Keys,
) -> None:  # fmt: skip
    """A sealed row is V, then the ciphertext. The first `half` of a key is for S2V, and the second for CTR."""
    width = 1 if target.gpu else 4
    group_of(256)
    core, d, known = aes_core(target, half, False), Variable(zeros(16 * width)), Variable(word(0))
    if not own_keys:
        s2v = _S2v(core, core.shared_keys(keys), width)
        counter_keys = core.shared_keys(keys.slice(SCHEDULE_SIZE, 16 * (core.rounds + 1)))
    for first in items(width):
        indices = order.batch(first, width, rows.count)
        given, made = rows.locate(indices), out.locate(indices)
        plain, sealed = (made, given) if decrypt else (given, made)
        sizes = [word(text.size) for text in plain]
        bodies = [row.slice(minimum(word(row.size), TAG_SIZE), n) for row, n in zip(sealed, sizes, strict=True)]
        if own_keys:
            halves = partial(LaneReader(key_rows.locate(indices)).read, size=32)
            s2v, counter_keys = _S2v(core, core.expand(halves(0)), width), core.expand(halves(half))
        with when(known.value == 0):  # One key and one string for all rows give one D.
            d.value = s2v.start(aads.locate(indices))
            known.value = 0 if own_keys else ((aads.index_size | aads.stride) == 0).to(32)
        if decrypt:
            stored = [read(row, 0, TAG_SIZE) for row in sealed]
            v = s2v.finish(d.value, _counting(core, counter_keys, join(stored), bodies, plain), sizes)
            for lane, present in enumerate(rows.present(indices)):
                good = (sealed[lane].size >= TAG_SIZE) & ~differs(v.split(4)[lane], stored[lane])
                judge(indices[lane], good, present, verdicts, failed)
        else:
            reader = LaneReader(plain)
            v = s2v.finish(d.value, lambda at: join(reader.read(at, 16)), sizes)
            for row, block in zip(sealed, v.split(4), strict=True):
                write(row, 0, block)
            step = _counting(core, counter_keys, v, plain, bodies)
            for at in loop(0, reduce(maximum, sizes), 16):
                step(at)
