"""AES cores: instructions or plain vectors on a CPU, and banked tables on a GPU.

A core works on vectors of whole blocks, four 32-bit columns each. Decryption is the equivalent inverse
cipher (FIPS 197, section 5.3.5), so both directions have the same shape.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..._ir.control import Variable, Variables, barrier, loop, thread, together, when
from ..._ir.memory import Keys, shared, table
from ..._ir.program import Target
from ..._ir.words import W32, Value, Word, byteswap, constant, intrinsic, join, pick_bytes, shuffle, word
from ..._kernels.access import zeros
from ..._primitives import aes
from ..block_modes.core import Core, Keystream

RoundKeys = Callable[[int], Word]
"""The key for a round: one block for all, or a block for each."""

_SHIFT_ROWS = [(i + 4 * (i % 4)) % 16 for i in range(16)]
_UNSHIFT_ROWS = [(i - 4 * (i % 4)) % 16 for i in range(16)]


def aes_core(target: Target, key_size: int, decrypt: bool, budget: int = 0, own_keys: bool = False) -> Aes:
    """On a GPU, the tables may take `budget` bytes of shared memory, and they take 32 KiB at least."""
    if target.gpu:
        return _Tables(key_size, decrypt, budget, own_keys)
    if "aes" not in target.features:
        return Aes(key_size, decrypt)
    if "neon" in target.features:
        return _Arm(key_size, decrypt)
    return _X86(key_size, decrypt, target.vector_bits // 8 if "vaes" in target.features else 16)


class Aes(Core):
    """The core for a CPU without AES instructions. It is slow: to look up nothing, it scans the whole S-box."""

    register, registers, rows, row_register = 16, 1, 8, 128

    def __init__(self, key_size: int, decrypt: bool) -> None:
        self.key_size, self.rounds, self.decrypt = key_size, key_size // 4 + 6, decrypt

    def shared_keys(self, keys: Keys) -> RoundKeys:
        return lambda round_: keys.load(16 * round_, 32, 4)

    def own_keys(self, parts: Sequence[Sequence[Word]]) -> RoundKeys:
        return self.expand([join(key) for key in zip(*[join(part).split(4) for part in parts], strict=True)])

    def expand(self, keys: Sequence[Word]) -> RoundKeys:
        """Expand a key for each block of a vector."""
        rows = len(keys)
        w = aes.expand_key([join([key[i] for key in keys]) for i in range(self.key_size // 4)], self._sub_words)
        by_block = [column * rows + row for row in range(rows) for column in range(4)]
        blocks = [shuffle([word(x) for x in w[i : i + 4]], by_block) for i in range(0, len(w), 4)]
        if self.decrypt:
            blocks = [blocks[-1], *[word(aes.unmix_column(block)) for block in blocks[-2:0:-1]], blocks[0]]
        return blocks.__getitem__

    def apply(self, vectors: Sequence[Word], keys: RoundKeys) -> list[Word]:
        key = _fit(keys(0), vectors[0])
        return self._finish([vector ^ key for vector in vectors], keys, 1)

    def keystream(self, keys: RoundKeys, nonce: Word, changing_byte: int | None) -> Keystream:
        """Counter blocks are the first 12 bytes of `nonce`, then a big-endian count.

        `changing_byte` is a hint: the only byte of the block that usually differs between calls.
        """
        numbers = byteswap(nonce)[:3]
        return lambda count: self._count_from(join([numbers, count]).repeat(self.register // 16), keys)

    def running_keystream(self, keys: RoundKeys, nonce: Word, count: Word) -> Callable[[], list[Word]]:
        """Each call goes on where the last one stopped. The count stays in a vector, so no round waits for it."""
        blocks = self.register // 16
        upcoming = Variable(join([byteswap(nonce)[:3], count]).repeat(blocks))

        def stream() -> list[Word]:
            first = upcoming.value
            upcoming.value = first + constant([0, 0, 0, blocks * self.registers] * blocks)
            return self._count_from(first, keys)

        return stream

    def _count_from(self, first: Word, keys: RoundKeys) -> list[Word]:
        """Every block of `first` is the first counter block, as four numbers."""
        blocks = self.register // 16
        steps = [[x for i in range(blocks) for x in (0, 0, 0, r * blocks + i)] for r in range(self.registers)]
        return self.apply([byteswap(first + constant(step)) for step in steps], keys)

    def _finish(self, state: list[Word], keys: RoundKeys, first: int) -> list[Word]:
        for round_ in range(first, self.rounds + 1):
            key = _fit(keys(round_), state[0])
            state = [self._round(vector, key, round_ == self.rounds) for vector in state]
        return state

    def _round(self, state: Word, key: Word, last: bool) -> Word:
        shifted = state.view(8).rearrange(_UNSHIFT_ROWS if self.decrypt else _SHIFT_ROWS)
        substituted = _scan(aes.inverse_sbox() if self.decrypt else aes.sbox(), shifted).view(32)
        return (substituted if last else (aes.unmix_column if self.decrypt else aes.mix_column)(substituted)) ^ key

    def _sub_bytes(self, blocks: Word) -> Word:
        return _scan(aes.sbox(), blocks.view(8)).view(32)

    def _sub_words(self, columns: Value) -> Value:
        vector = word(columns)
        return self._sub_bytes(vector.repeat(max(4 // vector.lanes, 1)))[: vector.lanes]


def _fit(key: Word, state: Word) -> Word:
    return key.repeat(state.lanes // key.lanes)


def _scan(sbox: Sequence[int], indices: Word) -> Word:
    entries, result = table(sbox), Variable(zeros(indices.size).view(8))
    for i in loop(0, 256):
        difference = indices ^ i.to(8)
        equal = (difference - 1 & ~difference) >> 7  # Only zero borrows into a top bit that was clear.
        result.value |= entries.load(4 * i, 8) & -equal
    return result.value


class _X86(Aes):
    registers = 8

    def __init__(self, key_size: int, decrypt: bool, register: int) -> None:
        super().__init__(key_size, decrypt)
        self.register = register

    def _step(self, step: str, state: Word, key: Word) -> Word:
        size = min(self.register, state.size)
        name = f"x86.aesni.{step}" + {16: "", 32: ".256", 64: ".512"}[size]
        pairs = zip(state.split(size // 4), key.split(size // 4), strict=True)
        return join([intrinsic(name, x.view(64), k.view(64)).view(32) for x, k in pairs])

    def _round(self, state: Word, key: Word, last: bool) -> Word:
        return self._step(("aesdec" if self.decrypt else "aesenc") + "last" * last, state, key)

    def _sub_bytes(self, blocks: Word) -> Word:
        return self._step("aesenclast", blocks.view(8).rearrange(_UNSHIFT_ROWS).view(32), zeros(blocks.size))


class _Arm(Aes):
    """Arm's instructions add the round key first and mix last, so the keys fall one step earlier."""

    registers = 8

    @staticmethod
    def _step(step: str, *args: Word) -> Word:
        blocks = zip(*[arg.split(4) for arg in args], strict=True)
        return join([intrinsic(f"aarch64.crypto.{step}", *[x.view(8) for x in each]).view(32) for each in blocks])

    def apply(self, vectors: Sequence[Word], keys: RoundKeys) -> list[Word]:
        substitute, mix = ("aesd", "aesimc") if self.decrypt else ("aese", "aesmc")
        state = list(vectors)
        for round_ in range(self.rounds - 1):
            key = _fit(keys(round_), state[0])
            state = [self._step(mix, self._step(substitute, vector, key)) for vector in state]
        key, last = (_fit(keys(round_), state[0]) for round_ in (self.rounds - 1, self.rounds))
        return [self._step(substitute, vector, key) ^ last for vector in state]

    def _sub_bytes(self, blocks: Word) -> Word:
        return self._step("aese", blocks.view(8).rearrange(_UNSHIFT_ROWS).view(32), zeros(blocks.size))


TABLE_SIZE = 256 * 32 * 4


def table_count(budget: int) -> int:
    return next(count for count in (4, 2, 1) if count == 1 or count * TABLE_SIZE <= budget)


class _Tables(Aes):
    """Round tables in shared memory, with every entry copied to all 32 banks.

    Each thread of a warp reads only its own bank, so a lookup takes the same time whatever its index. With
    room for four tables there is one for each row. With fewer, rotations stand in for the others.
    """

    rows, row_register = 1, 16

    def __init__(self, key_size: int, decrypt: bool, budget: int, own_keys: bool) -> None:
        super().__init__(key_size, decrypt)
        self.count = table_count(budget)
        self.bank = 4 * (thread() & 31)
        self.tables, entries = shared(self.count * TABLE_SIZE, "banked"), table(aes.round_table(decrypt))
        for quad in together(256 * 8):
            entry = entries.load(quad >> 3 << 2)
            for row in range(self.count):
                at = (quad >> 3) * (128 * min(self.count, 2)) + 16 * (quad & 7)
                self.tables.slice(at, 16).store(self._table_start(row), word(W32.rotl(entry, 8 * row)).repeat(4))
        if decrypt and own_keys:  # The key schedule needs the forward S-box: four entries to a word.
            packed = table([int.from_bytes(aes.sbox()[i : i + 4], "little") for i in range(0, 256, 4)])
            self.sbox = shared(64 * 128, "banked")
            for i in together(64 * 32):
                self.sbox.store(4 * i, packed.load(i >> 5 << 2))
        barrier()

    @staticmethod
    def _table_start(row: int) -> int:
        """Two tables share 256-byte rows, so an address is just an index byte above the bank's byte."""
        return row % 2 * 128 + row // 2 * 2 * TABLE_SIZE

    def _lookup(self, column: Value, row: int, which: int) -> Word:
        if self.count == 1:
            return self.tables.load(pick_bytes(column, 0, 0x4440 | row) * 128 + self.bank)
        return self.tables.slice(pick_bytes(column, self.bank, 0x5504 | row << 4), 4).load(self._table_start(which))

    def _column(self, columns: Sequence[Value | None], addend: Value) -> Word:
        """One output column, from the column that feeds each of its rows. Rows with None are left out."""
        total = addend
        for first in range(0, 4, self.count):
            part: Value = 0
            for row in range(first, first + self.count):
                if (column := columns[row]) is not None:
                    part = self._lookup(column, row, row - first) ^ part
            total = total ^ W32.rotl(part, 8 * first)
        return word(total)

    def _feeds(self, state: Sequence[Value | None], column: int) -> list[Value | None]:
        """ShiftRows."""
        return [state[(column - row if self.decrypt else column + row) % 4] for row in range(4)]

    def _substitute(self, columns: Sequence[Value | None]) -> Value:
        """Byte 1 of an entry in the first encryption table is the plain S-box."""
        a, b, c, d = (self._lookup(column, row, 0) for row, column in enumerate(columns) if column is not None)
        return pick_bytes(pick_bytes(a, b, 0x51), pick_bytes(c, d, 0x51), 0x5410)

    def _round(self, state: Word, key: Word, last: bool) -> Word:
        feeds = [self._feeds(state.split(), column) for column in range(4)]
        if not last:
            return join([self._column(feed, k) for feed, k in zip(feeds, key.split(), strict=True)])
        if self.decrypt:  # The tables unmix, so mixing again leaves the bare inverse S-box.
            return join([aes.mix_column(self._column(feed, 0)) for feed in feeds]) ^ key
        return join([self._substitute(feed) for feed in feeds]) ^ key

    def _sub_words(self, columns: Value) -> Value:
        if not self.decrypt:
            return self._substitute([columns] * 4)
        result: Value = 0
        for at in range(0, 32, 8):
            four = self.sbox.load((columns >> at + 2 & 63) * 128 + self.bank)
            result = result | (four >> 8 * (columns >> at & 3) & 0xFF) << at
        return result

    def keystream(self, keys: RoundKeys, nonce: Word, changing_byte: int | None) -> Keystream:
        """One changing byte reaches one lookup of round 1 and four of round 2. The other 27 are kept."""
        if changing_byte is None:
            return super().keystream(keys, nonce, None)
        row = changing_byte % 4
        reached, steady_bits = 3 - row, ~(0xFF << 8 * (15 - changing_byte))
        kept, kept_for = Variables([word(0)] * 5), Variable(word(~steady_bits))

        def stream(count: Word) -> list[Word]:
            start: list[Value | None] = [*(join([nonce[:3], byteswap(count)]) ^ keys(0)).split()]
            with when(count & steady_bits != kept_for.value):
                kept_for.value = count & steady_bits
                feeds = [self._feeds(start, column) for column in range(4)]
                feeds[reached][row] = None
                first = [self._column(feed, k) for feed, k in zip(feeds, keys(1).split(), strict=True)]
                steady = [None if column == reached else first[column] for column in range(4)]
                kept.values = [first[reached], *[self._column(self._feeds(steady, j), keys(2)[j]) for j in range(4)]]
            partial, *second = kept.values
            changed = self._column([start[3] if i == row else None for i in range(4)], partial)
            moving = [changed if column == reached else None for column in range(4)]
            return self._finish([join([self._column(self._feeds(moving, j), second[j]) for j in range(4)])], keys, 3)

        return stream
