"""Encrypting or decrypting a run of blocks and hashing it, in one pass."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from ..._ir.control import Variable, Variables, group_of, interleaved, loop, otherwise, when
from ..._ir.memory import Keys, Pointer, private
from ..._ir.program import Target
from ..._ir.words import Value, Word, byteswap, constant, join, minimum, select, word
from ..._kernels.access import Tile, either, zero_past, zeros
from ..aes.bitsliced import Bitsliced
from ..aes.core import Aes
from ..aes.cores import BITSLICED_ROOM, BITSLICED_THREADS, FULL_GROUP, message_core, mixes, only_bitsliced
from ..aes.tables import TABLE_SIZE, table_count
from ..block_modes.core import Keystream, xor
from . import ghash
from .ghash import Field, WarpTables, element, field_for, half_power, power, uses_warp_tables


def cut(vectors: Sequence[Word], count: Value) -> list[Word]:
    size = vectors[0].size
    return [zero_past(x, minimum(count - minimum(count, i * size), size)) for i, x in enumerate(vectors)]


def absorb(field: Field, keys: Keys, total: Word, vectors: Sequence[Word], count: Value) -> Word:
    """Hash `count` bytes, at most 16 blocks and followed by zeros, each block by its own power of H."""
    elements, blocks = [element(vector) for vector in vectors], vectors[0].size // 16
    elements[0] ^= join([total, *[0] * (elements[0].lanes - 2)], 64)
    highest = (count + 15) // 16
    return field.inner_product(elements, [power(keys, highest - blocks * i, blocks) for i in range(len(vectors))])


def _aes_budget(target: Target) -> int:
    return target.shared_size - ghash.TABLE_SIZE * uses_warp_tables(target)


def _threads(target: Target) -> int:
    """Integer multiplies need too many registers for a full group."""
    if only_bitsliced(target):
        return BITSLICED_THREADS
    return FULL_GROUP if uses_warp_tables(target) or "clmad" in target.features else FULL_GROUP // 2


def has_second_pass(target: Target) -> bool:
    return _threads(target) == FULL_GROUP and mixes(target, _aes_budget(target))


def spare_room(target: Target) -> int:
    """The shared memory that a GPU's passes leave."""
    budget = _aes_budget(target)
    if only_bitsliced(target):
        return budget - BITSLICED_ROOM
    return budget - table_count(budget) * TABLE_SIZE - BITSLICED_ROOM * has_second_pass(target)


def passes_for(target: Target, key_size: int, decrypt: Word, keys: Keys, mixed: bool = False) -> list[Pass]:
    """The one that every team can take, and if the cores are `mixed`, a bitsliced one."""
    group_of(_threads(target), team=32)
    core = message_core(target, key_size, False, _aes_budget(target))
    if not (target.gpu or only_bitsliced(target)):
        return [_InVectors(target, core, decrypt, keys)]
    tables = WarpTables(keys) if uses_warp_tables(target) else None
    cores = [core, Bitsliced(target, key_size, False)] if mixed else [core]
    return [_ByBlocks(target, each, decrypt, keys, tables) for each in cores]


class Pass(ABC):
    def __init__(self, target: Target, core: Aes, decrypt: Word, keys: Keys, tile: Tile) -> None:
        self.core, self.decrypt, self.keys, self.tile = core, decrypt != 0, keys, tile
        self.field, self.round_keys = field_for(target), core.shared_keys(keys)

    def run(
        self, given: Pointer, made: Pointer, start: Word, skipped: Value, public_count: bool, front: Value = False
    ) -> Word:
        """This thread's share of the hash. `start` is J0, and `skipped` blocks came before, and 512 follow a `front`.

        The count of a 12-byte IV starts at 1. Any other is a hash under the key, and must not steer a branch.
        """
        # GCM counts in the low 32 bits only (section 6.2), so their carry is dropped on purpose.
        count = word(skipped + (2 if public_count else byteswap(start[3]) + 1))
        return self._run(given, made, start, count, public_count, front)

    @abstractmethod
    def _run(
        self, given: Pointer, made: Pointer, start: Word, count: Word, public_count: bool, front: Value
    ) -> Word: ...

    def _last(self, given: Pointer, made: Pointer, at: Word, stream: Callable[[], list[Word]]) -> list[Word]:
        """The ciphertext of a tile that may be cut short, and then zeros."""
        blocks, present = self.tile.load(given, at), minimum(given.size - at, self.tile.held).to(32)
        result = xor(blocks, stream())
        self.tile.store(made, at, result)
        sealed = [select(self.decrypt, x, y) for x, y in zip(blocks, result, strict=True)]
        return either(self.tile.gpu and present == self.tile.held, lambda: sealed, lambda: cut(sealed, present), sealed)


class _ByBlocks(Pass):
    """Each of a team's n threads takes every nth block, by Horner's rule in H^n."""

    def __init__(self, target: Target, core: Aes, decrypt: Word, keys: Keys, tables: WarpTables | None) -> None:
        super().__init__(target, core, decrypt, keys, Tile(target, 16, 1))
        self.tables = tables

    def _run(self, given: Pointer, made: Pointer, start: Word, count: Word, public_count: bool, front: Value) -> Word:
        keystream = self.core.keystream(self.round_keys, start, 15 if public_count else None)
        total, n, tables = Variable(constant([0, 0], 64)), self.tile.team, self.tables
        for at, stream in self._blocks(word(given.size), lambda at: keystream(count + (at >> 4).to(32))):
            (sealed,) = self._last(given, made, at, stream)
            moved = tables.multiply(total.value) if tables else self.field.multiply(total.value, power(self.keys, n))
            total.value = moved ^ element(sealed)
        last = ((given.size + 15) // 16 - 1 - self.tile.start // 16) % n  # Blocks that follow this thread's last.
        factor = Variable(power(self.keys, last + 1))
        for _ in loop(0, select(front, 2, 1)):
            total.value, factor.value = self.field.multiply(total.value, factor.value), half_power(self.keys)
        return total.value

    def _blocks(self, size: Word, stream: Keystream) -> Iterator[tuple[Word, Callable[[], list[Word]]]]:
        """Where each of this thread's blocks lies, and its keystream. A bitsliced core makes that of many at once."""
        step, count = self.tile.size, self.core.registers
        for first in loop(self.tile.start, size, step * count):
            if count == 1:
                yield first, partial(stream, first)
            else:
                made = private(16 * count)
                for i, block in enumerate(stream(first)):
                    made.store(16 * i, block)
                for at in loop(first, minimum(first + step * count, size), step):
                    yield at, partial(list, [made.load((at - first).to(32) // self.tile.team, 32, 4)])


class _InVectors(Pass):
    """The same rule for each block of a CPU's vector. A tile is hashed while the next one's keystream is made."""

    def __init__(self, target: Target, core: Aes, decrypt: Word, keys: Keys) -> None:
        core.registers = min(core.registers, 256 // core.register)
        super().__init__(target, core, decrypt, keys, Tile(target, core.register, core.registers))

    def _run(self, given: Pointer, made: Pointer, start: Word, count: Word, public_count: bool, front: Value) -> Word:
        stream = self.core.running_keystream(self.round_keys, start, count)
        tile, field, blocks = self.tile, self.field, self.tile.register // 16
        whole, sums = word(given.size) & -tile.size, Variable(zeros(tile.register).view(64))
        powers = [power(self.keys, blocks * i).repeat(blocks) for i in range(tile.registers, 0, -1)]
        ahead = Variables(stream())

        def add(sealed: list[Word]) -> list[Word]:
            *others, last = map(element, sealed)
            return [field.sum_of_products([sums.value, *others], powers) ^ last]

        def whole_tiles(decrypt: bool) -> None:
            for at in loop(0, whole, tile.size):
                source = tile.load(given, at, whole=True)
                result = xor(source, ahead.values)
                tile.store(made, at, result, whole=True)
                ahead.values, (sums.value,) = interleaved(stream, partial(add, source if decrypt else result))

        with when(self.decrypt):
            whole_tiles(True)
        with otherwise():
            whole_tiles(False)
        total = Variable(field.inner_product([sums.value], [power(self.keys, blocks, blocks)]))
        with when(whole < given.size):
            sealed = self._last(given, made, whole, lambda: ahead.values)
            total.value = absorb(field, self.keys, total.value, sealed, (given.size - whole).to(32))
        return total.value
