"""What AES cores share. A core works on vectors of whole blocks, four 32-bit columns each.

Decryption is the equivalent inverse cipher (FIPS 197, section 5.3.5), so both directions have the same shape.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence

from ..._ir.control import Variable
from ..._ir.memory import Keys
from ..._ir.program import current
from ..._ir.words import Value, Word, byteswap, constant, join, known, shuffle, word
from ..._primitives import aes
from ..block_modes.core import Core, Keystream

RoundKeys = Callable[[Value], Word]
"""The key for a round: one block for all, or a block for each."""


def fit(key: Word, state: Word) -> Word:
    return key.repeat(state.lanes // key.lanes)


class Aes(Core):
    register, registers, rows, row_register = 16, 1, 8, 128

    def __init__(self, key_size: int, decrypt: bool) -> None:
        self.key_size, self.rounds, self.decrypt = key_size, key_size // 4 + 6, decrypt

    def shared_keys(self, keys: Keys) -> RoundKeys:
        return lambda round_: keys.slice(0, 16 * (self.rounds + 1)).load(16 * round_, 32, 4)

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
        return self._keep(blocks)

    def _keep(self, round_keys: list[Word]) -> RoundKeys:
        return lambda round_: round_keys[known(round_)]

    def apply(self, vectors: Sequence[Word], keys: RoundKeys) -> list[Word]:
        key = fit(keys(0), vectors[0])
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
        """Every block of `first` is the first counter block, as four numbers. Vectors lie as in a `Tile`."""
        blocks = self.register // 16
        starts = [r * blocks * current().team for r in range(self.registers)]
        steps = [[x for i in range(blocks) for x in (0, 0, 0, start + i)] for start in starts]
        return self.apply([byteswap(first + constant(step)) for step in steps], keys)

    def _finish(self, state: list[Word], keys: RoundKeys, first: int) -> list[Word]:
        for round_ in range(first, self.rounds + 1):
            key = fit(keys(round_), state[0])
            state = [self._round(vector, key, round_ == self.rounds) for vector in state]
        return state

    def _shifted_from(self, row: int, column: int) -> int:
        """The column from which ShiftRows, or its inverse, brings a byte to this place."""
        return (column - row if self.decrypt else column + row) % 4

    def _round(self, state: Word, key: Word, last: bool) -> Word:
        raise NotImplementedError

    @abstractmethod
    def _sub_words(self, columns: Value) -> Value:
        """The forward S-box of every byte."""
