"""ECB, CBC and CTR (SP 800-38A) and PKCS#7 padding, for AES and DES: one long message, or rows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from ..._ir import (
    Keys,
    Pointer,
    Public,
    Target,
    Value,
    Variable,
    Variables,
    Word,
    byteswap,
    constant,
    group_of,
    items,
    join,
    loop,
    maximum,
    minimum,
    private,
    reveal,
    select,
    word,
)
from ..._kernels.access import Tile, available, either, read, write, zero_past, zeros
from ..._kernels.rows import Order, Rows
from ..aes import layout
from ..aes.cores import Aes, aes_core
from ..des.core import Des

Family = Literal["aes", "des"]
Mode = Literal["ecb", "cbc", "ctr", "gcm"]
Step = Literal["encrypt", "decrypt", "measure"]


def _xor(a: Sequence[Word], b: Sequence[Word]) -> list[Word]:
    return [x ^ y for x, y in zip(a, b, strict=True)]


def cipher_blocks(
    target: Target, family: Family, key_size: int, mode: Mode, decrypt: bool, own_keys: bool, /,
    source: Pointer, sink: Pointer, block_keys: Pointer, count: Word, keys: Keys,
) -> None:  # fmt: skip
    """The modes whose blocks are independent: ECB, CTR, and CBC decryption.

    CTR's low 32 bits start at `count` and must not wrap. With `own_keys`, DES has a key for each block.
    """
    group_of(1024 if family == "aes" else 128, team=32)
    core: Any = (
        aes_core(target, key_size, decrypt, target.shared_size) if family == "aes" else Des(target, key_size, decrypt)
    )
    tile, schedule = Tile(target, core.register, core.registers), None if own_keys else core.shared_keys(keys)
    # A thread's blocks are a multiple of 256 apart, so the last byte of its counter never changes.
    keystream = core.keystream(schedule, keys.load(layout.IV, 32, 4), 14) if mode == "ctr" else None
    for first in items(tile.size):
        at = first + tile.start
        blocks = tile.load(source, at)
        if keystream:
            result = _xor(blocks, keystream(count.to(32) + (at >> 4).to(32)))
        else:
            result = core.apply(blocks, schedule or core.own_keys([tile.load(block_keys, at)]))
        if mode == "cbc":
            size, previous = core.block_size // 4, tile.load(source, at - core.block_size)
            opening = join([keys.load(layout.IV, 32, size), blocks[0]])[: blocks[0].lanes]
            result = _xor(result, [select(at == 0, opening, previous[0]), *previous[1:]])
        tile.store(sink, at, result)


class _Stage:
    """One block from each of several rows. Rows come and go one by one, and the cipher takes all at once."""

    def __init__(self, core: Aes | Des, width: int) -> None:
        self.block, self.size = core.block_size, width * core.block_size
        self.register = self.size if isinstance(core, Aes) else core.register
        self.memory = private(self.size)

    def put(self, lane: Value, block: Word) -> None:
        self.memory.store(lane * self.block, block)

    def get(self, lane: Value) -> Word:
        return self.memory.load(lane * self.block, 32, self.block // 4)

    @property
    def vectors(self) -> list[Word]:
        return [self.memory.load(at, 32, self.register // 4) for at in range(0, self.size, self.register)]

    @vectors.setter
    def vectors(self, vectors: list[Word]) -> None:
        for i, vector in enumerate(vectors):
            self.memory.store(i * self.register, vector)


def cipher_rows(
    target: Target, family: Family, key_size: int, mode: Mode, step: Step, own_keys: bool, /,
    rows: Rows, out: Rows, ivs: Rows, key_rows: Rows, order: Order, pads: Public, keys: Keys,
) -> None:  # fmt: skip
    """Each row in its own lane, block by block. The size of its row in `out` says how much there is to do.

    If that is more than the row has, PKCS#7 padding makes it up, and if less, padding is dropped. To learn
    those sizes, "measure" decrypts only last blocks, and writes each padding's length, or 0 if it is bad.
    """
    decrypt = step != "encrypt"
    group_of(256 if family == "aes" else 64)
    core: Any = aes_core(target, key_size, decrypt, 0, own_keys) if family == "aes" else Des(target, key_size, decrypt)
    size = core.block_size
    width = core.register * core.registers // size if family == "des" or target.gpu else 8
    schedule, stage = None if own_keys else core.shared_keys(keys), _Stage(core, width)
    for first in items(width):

        def lanes(first: Word = first) -> Iterable[tuple[Value, Word]]:
            for lane in [0] if width == 1 else loop(0, minimum(rows.count - first, width)):
                yield lane, order.indices([first + lane])[0]

        def start_of(row: Pointer, at: Value) -> Value:
            return row.size - minimum(row.size, size) if step == "measure" else at

        row_keys = schedule or _own_keys(core, width, lanes, key_rows)
        longest = Variable(word(size, 64))
        for lane, index in lanes():
            if step != "measure":
                longest.value = maximum(longest.value, out.row(index).size)
            if mode != "ecb":
                row = rows.row(index)
                stage.put(lane, _before(row, start_of(row, 0), ivs.row(index), size))
        chain = Variables(stage.vectors if mode != "ecb" else [])
        for at in loop(0, longest.value, size):
            for lane, index in lanes():
                row = rows.row(index)
                block = read(row, start_of(row, at), size)
                stage.put(lane, block if decrypt or mode == "ctr" else _pad(block, available(row, at, size)))
            stage.vectors = _apply_mode(mode, decrypt, lambda x: core.apply(x, row_keys), stage.vectors, chain)
            for lane, index in lanes():
                if step == "measure":
                    pads.store(index, _padding_length(stage.get(lane)))
                else:
                    write(out.row(index), at, stage.get(lane))


def _own_keys(core: Aes | Des, width: int, lanes: Any, key_rows: Rows) -> Any:
    if isinstance(core, Aes):
        memory = private(32 * width)
        for lane, index in lanes():
            memory.store(32 * lane, read(key_rows.row(index), 0, 32))
        return core.own_keys([memory.load(32 * lane, 32, 8) for lane in range(width)])
    stages = [_Stage(core, width) for _ in range(core.key_size // 8)]
    for lane, index in lanes():
        for stage, part in zip(stages, read(key_rows.row(index), 0, core.key_size).split(2), strict=True):
            stage.put(lane, part)
    return core.own_keys([stage.vectors for stage in stages])


def _before(row: Pointer, at: Value, iv: Pointer, size: int) -> Word:
    """What the block at `at` chains from."""
    return either(at < size, lambda: [read(iv, 0, size)], lambda: [read(row, at - size, size)], [zeros(size)])[0]


def _apply_mode(mode: Mode, decrypt: bool, cipher: Any, blocks: list[Word], chain: Variables) -> list[Word]:
    before = chain.values
    if mode == "ecb":
        return list(cipher(blocks))
    if mode == "ctr":
        chain.values = [_increment(counters) for counters in before]
        return _xor(blocks, cipher(before))
    chain.values = blocks if decrypt else cipher(_xor(blocks, before))
    return _xor(cipher(blocks), before) if decrypt else chain.values


def _increment(counters: Word) -> Word:
    """Add one to each big-endian number of 128 bits."""
    halves = byteswap(counters.view(64))
    carries = (halves.rearrange((1, 1)) == 2**64 - 1).to(64)
    return byteswap(halves + (carries | constant([0, 1], 64).repeat(halves.lanes // 2))).view(32)


def _pad(block: Word, count: Value) -> Word:
    filler = word((block.size - count) * 0x01010101)
    return zero_past(block ^ filler, count) ^ filler


def _padding_length(block: Word) -> Word:
    length = block[-1] >> 24
    wrong = (length - 1 >= block.size).to(32)
    for i, byte in enumerate(block.view(8).split()):
        wrong |= (byte.to(32) ^ length) & -(block.size - 1 - i - length >> 31)
    return reveal(length & (wrong - 1 >> 31) * 0xFF).to(8)
