"""ECB, CBC and CTR (SP 800-38A) and PKCS#7 padding, for any block cipher: one long message, or rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Literal

from ..._ir.control import Variable, Variables, barrier, items, loop, share, teams, when
from ..._ir.memory import Keys, Pointer, Public, private
from ..._ir.program import Target, current
from ..._ir.words import Value, Word, byteswap, constant, join, maximum, minimum, reveal, select, word
from ..._kernels.access import Tile, available, either, read, write, zero_past, zeros
from ..._kernels.rows import Order, Rows, Window
from ..._kernels.turns import Turns
from .core import BlockCipher, Core, xor

Mode = Literal["ecb", "cbc", "ctr"]
Step = Literal["encrypt", "decrypt", "measure"]


def cipher_blocks(
    target: Target, cipher: BlockCipher, mode: Mode, decrypt: bool, own_keys: bool, /,
    source: Pointer, sink: Pointer, block_keys: Pointer, count: Word, leaving: Word, iv: Keys, keys: Keys,
) -> None:  # fmt: skip
    """The modes whose blocks are independent: ECB, CTR, and CBC decryption.

    CTR's low 32 bits start at `count` and must not wrap. With `own_keys`, each block has a key of its own size.
    """
    cores = cipher.message_cores(target, decrypt)
    tiles = [Tile(target, core.register, core.registers) for core in cores]
    schedules = [None if own_keys else core.shared_keys(keys) for core in cores]
    for which, whole, firsts in _share_out(tiles, source, sink, leaving):
        core, tile, schedule = cores[which], tiles[which], schedules[which]
        # A thread's blocks are a multiple of 256 apart, so the last byte of its counter never changes.
        keystream = core.keystream(schedule, iv.load(0, 32, 4), 14) if mode == "ctr" else None
        for first in firsts:
            at = first + tile.start
            if keystream:
                stream = partial(keystream, count.to(32) + (at >> 4).to(32))
                result = xor(*tile.load_beside(stream, source, at, whole))
            else:
                blocks = tile.load(source, at, whole)
                result = core.apply(blocks, schedule or core.own_keys([tile.load(block_keys, at)]))
            if mode == "cbc":
                size, previous = cipher.block_size // 4, tile.load(source, at - cipher.block_size)
                opening = join([iv.load(0, 32, size), blocks[0]])[: blocks[0].lanes]
                result = xor(result, [select(at == 0, opening, previous[0]), *previous[1:]])
            tile.store(sink, at, result, whole)


def _share_out(
    tiles: Sequence[Tile], source: Pointer, sink: Pointer, leaving: Word
) -> Iterator[tuple[int, bool, Iterator[Word]]]:
    """Each core that this team uses, whether its tiles are all whole and aligned, and where they start.

    Two cores take turns at the second's wide tiles, which the first does in narrow ones. Only the group's first team
    uses the second core, and as that is slow to finish a tile, not for the last `leaving`. Together they are bound by
    the rate of instructions, so they leave whatever needs a test of its bounds to a last pass of the first core.
    """
    if len(tiles) == 1:
        yield 0, False, items(tiles[0].size)
        return
    (narrow, wide), (start, stop), (team, team_count) = (tile.size for tile in tiles), share(), teams()
    current().unit, turns, size = wide, Turns(), word(source.size)
    plain = select((source.address() | sink.address()) & 15 == 0, minimum(size // wide, stop) - start, 0)

    def wide_tiles(leaving: Value) -> Iterator[Word]:
        return ((start + turn) * wide for turn in turns.take(plain, leaving))

    turns.start()
    barrier()
    with when(team == 0):
        yield 1, True, wide_tiles(leaving)
    yield 0, True, (first + at.to(64) for first in wide_tiles(0) for at in loop(0, wide, narrow))
    yield 0, False, loop((start + plain) * wide + team * narrow, minimum(stop * wide, size), team_count * narrow)


class _Stage:
    """One block from each of several rows. Rows come and go one by one, and the cipher takes all at once."""

    def __init__(self, core: Core, block_size: int) -> None:
        self.block, self.size = block_size, core.rows * block_size
        self.register = core.row_register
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
    target: Target, cipher: BlockCipher, mode: Mode, step: Step, own_keys: bool, /,
    rows: Rows, out: Rows, ivs: Rows, key_rows: Rows, order: Order, window: Window, pads: Public, keys: Keys,
) -> None:  # fmt: skip
    """Each row in its own lane, block by block. The size of its row in `out` says how much there is to do.

    If that is more than the row has, PKCS#7 padding makes it up, and if less, padding is dropped. To learn
    those sizes, "measure" decrypts only last blocks, and writes each padding's length, or 0 if it is bad.
    """
    decrypt = step != "encrypt"
    core, size = cipher.row_core(target, decrypt, own_keys), cipher.block_size
    schedule, stage, width = None if own_keys else core.shared_keys(keys), _Stage(core, size), core.rows
    for first in items(width):

        def lanes(first: Word = first) -> Iterable[tuple[Value, Word]]:
            for lane in [0] if width == 1 else loop(0, minimum(rows.count - first, width)):
                yield lane, order.indices([first + lane])[0]

        def start_of(row: Pointer, at: Value) -> Value:
            return row.size - minimum(row.size, size) if step == "measure" else at

        row_keys = schedule or _own_keys(cipher, core, lanes, key_rows)
        longest = Variable(word(size, 64))
        for lane, index in lanes():
            if step != "measure":
                longest.value = maximum(longest.value, out.row(index).size)
            if mode == "ctr":
                stage.put(lane, _advance(read(ivs.row(index), 0, size), window.start // size))
            elif mode == "cbc":
                sealed = (rows if decrypt else out).row(index)
                stage.put(lane, _before(sealed, start_of(sealed, window.start), ivs.row(index), size))
        chain = Variables(stage.vectors if mode != "ecb" else [])
        for at in loop(window.start, minimum(longest.value, window.stop), size):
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


def _own_keys(cipher: BlockCipher, core: Core, lanes: Callable[[], Iterable[tuple[Value, Word]]], rows: Rows) -> Any:
    size = cipher.block_size
    stages = [_Stage(core, size) for _ in range(0, cipher.key_size, size)]
    for lane, index in lanes():
        for stage, part in zip(stages, read(rows.row(index), 0, size * len(stages)).split(size // 4), strict=True):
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
        chain.values = [_advance(counters, 1) for counters in before]
        return xor(blocks, cipher(before))
    chain.values = blocks if decrypt else cipher(xor(blocks, before))
    return xor(cipher(blocks), before) if decrypt else chain.values


def _advance(counters: Word, count: Value) -> Word:
    """Add to each big-endian number of 128 bits."""
    halves = byteswap(counters.view(64))
    carries, high = (~halves.rearrange((1, 1)) < count).to(64), constant([-1, 0], 64).repeat(halves.lanes // 2)
    return byteswap(halves + (carries & high | ~high & count)).view(32)


def _pad(block: Word, count: Value) -> Word:
    filler = word((block.size - count) * 0x01010101)
    return zero_past(block ^ filler, count) ^ filler


def _padding_length(block: Word) -> Word:
    length = block[-1] >> 24
    wrong = (length - 1 >= block.size).to(32)
    for i, byte in enumerate(block.view(8).split()):
        wrong |= (byte.to(32) ^ length) & -(block.size - 1 - i - length >> 31)
    return reveal(length & (wrong - 1 >> 31) * 0xFF).to(8)
