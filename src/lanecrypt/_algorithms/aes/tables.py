"""AES on tables in shared memory, for a GPU whose banks are known to hide the indices."""

from __future__ import annotations

from collections.abc import Sequence

from ..._ir.control import Variable, Variables, barrier, thread, together, when
from ..._ir.memory import shared, table
from ..._ir.words import W32, Value, Word, byteswap, dot_bytes, join, pick_bytes, word
from ..._primitives import aes
from ..block_modes.core import Keystream
from .core import Aes, RoundKeys

TABLE_SIZE = 256 * 32 * 4


def table_count(budget: int) -> int:
    return next(count for count in (4, 2, 1) if count == 1 or count * TABLE_SIZE <= budget)


class Tables(Aes):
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
                self.tables.slice(16 * quad, 16).store(row * TABLE_SIZE, word(W32.rotl(entry, 8 * row)).repeat(4))
        if decrypt and own_keys:  # The key schedule needs the forward S-box: four entries to a word.
            packed = table([int.from_bytes(aes.sbox()[i : i + 4], "little") for i in range(0, 256, 4)])
            self.sbox = shared(64 * 128, "banked")
            for i in together(64 * 32):
                self.sbox.store(4 * i, packed.load(i >> 5 << 2))
        barrier()

    def _lookup(self, column: Value, row: int, which: int) -> Word:
        return self.tables.slice(dot_bytes(column, 128 << 8 * row, self.bank), 4).load(which * TABLE_SIZE)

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
        return [state[self._shifted_from(row, column)] for row in range(4)]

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
