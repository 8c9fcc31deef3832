"""GHASH cores. An element is a pair of 64-bit lanes, as `_primitives.ghash` describes; a vector holds several."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import reduce

from ..._ir.control import Variable, barrier, loop, thread, together, when
from ..._ir.memory import Keys, Pointer, shared
from ..._ir.program import Target
from ..._ir.words import Value, Word, byteswap, constant, intrinsic, join, pick_bytes, select, shuffle, word
from ..._primitives import ghash
from ..aes import tables

TABLE_SIZE = 256 * 256
POWERS, POWER_COUNT, HALF_BLOCKS = 256, 32, 512
"""In GCM's Keys, AES's round keys are followed by H^512, and at POWERS by H^32 down to H."""
KEYS_SIZE = 1024
"""A CPU reads 16 powers at a time from any of them, and ignores those past the end."""


def element(blocks: Word) -> Word:
    return byteswap(blocks.view(64)).rearrange((1, 0))


def block_of(elements: Word) -> Word:
    return byteswap(elements.rearrange((1, 0))).view(32)


def power(keys: Keys, exponent: Value, count: int = 1) -> Word:
    """H^exponent and the next lower powers, `count` in all."""
    return keys.slice(POWERS, 16 * POWER_COUNT).load(16 * (POWER_COUNT - exponent), 64, 2 * count)


def half_power(keys: Keys) -> Word:
    return keys.load(POWERS - 16, 64, 2)


def hash_key(keys: Keys) -> Word:
    return power(keys, 1)


def _halves(elements: Word) -> list[Word]:
    return [elements[0::2], elements[1::2]]


def _elements(halves: Sequence[Value]) -> Word:
    low, high = map(word, halves)
    return shuffle([low, high], [i // 2 + i % 2 * low.lanes for i in range(2 * low.lanes)])


def per_element(values: Sequence[Value]) -> Word:
    """One number for each element, in both its lanes."""
    return shuffle([join(values, 64)], [lane // 2 for lane in range(2 * len(values))])


def add_into(sums: Pointer, at: Word, share: Word) -> None:
    """Add an element to memory atomically. Threads start at different words, so that fewer meet at one."""
    words, lane = share.view(32), thread() & 3
    for bit, pattern in (1, (1, 0)), (2, (2, 3, 0, 1)):
        words = select(lane & bit != 0, words.rearrange(pattern), words)
    for i, each in enumerate(words.split()):
        sums.slice(at, 16).xor(4 * (lane ^ i), each)


def twist(h: Word) -> Word:
    return _elements(ghash.twist(_halves(h)))


def _total(elements: Word) -> Word:
    while elements.lanes > 2:
        elements = reduce(operator.xor, elements.split(elements.lanes // 2))
    return elements


def field_for(target: Target) -> Field:
    if "clmad" in target.features:
        return _Instructions(16, _clmad)
    if {"neon", "aes"} <= target.features:
        return _Instructions(16, _pmull)
    if "pclmul" in target.features:
        return _Instructions(target.vector_bits // 8 if "vpclmulqdq" in target.features else 16, _pclmul)
    return Field()


def uses_warp_tables(target: Target) -> bool:
    """For long runs. They must leave room for one table of AES."""
    fit = target.shared_size >= TABLE_SIZE + tables.TABLE_SIZE
    return fit and "banks" in target.features and "clmad" not in target.features


def ghash_path(target: Target) -> str:
    """For `lanecrypt devices`."""
    if isinstance(field_for(target), _Instructions):
        return "clmad" if target.gpu else "carry-less multiplies"
    return "banked tables" if uses_warp_tables(target) else "integer multiplies"


class Field:
    """Multiplication by integer multiplies alone."""

    def multiply(self, a: Word, b: Word) -> Word:
        """Element by element."""
        return _elements(ghash.dot(_halves(a), _halves(b)))

    def inner_product(self, a: Sequence[Word], b: Sequence[Word]) -> Word:
        """The sum of all the products, as one element."""
        return _total(self.sum_of_products(a, b))

    def sum_of_products(self, a: Sequence[Word], b: Sequence[Word]) -> Word:
        """Element by element."""
        return reduce(operator.xor, map(self.multiply, a, b))

    def advance(self, total: Word, h: Word, blocks: Sequence[Word]) -> Word:
        """Each element times H to the power of its public count: its hash, had so many blocks of zeros followed."""
        result, square = Variable(total), Variable(h)
        counts, any_ = per_element(blocks), reduce(operator.or_, blocks)
        for bit in loop(0, select(any_ == 0, 0, word(32, 64))):
            with when(any_ >> bit != 0):
                with when(any_ >> bit & 1 != 0):
                    result.value = select(
                        counts >> bit & 1 != 0, self.multiply(result.value, square.value), result.value
                    )
                square.value = self.multiply(square.value, square.value)
        return result.value


def _clmad(a: Word, i: int, b: Word, j: int) -> Word:
    return join([intrinsic(f"clmad.{half}", a[i], b[j], word(0, 64)) for half in ("lo", "hi")])


def _pmull(a: Word, i: int, b: Word, j: int) -> Word:
    return intrinsic("aarch64.neon.pmull64", a.rearrange((i, i)), b.rearrange((j, j)))


def _pclmul(a: Word, i: int, b: Word, j: int) -> Word:
    return intrinsic("x86.pclmulqdq" + {2: "", 4: ".256", 8: ".512"}[a.lanes], a, b, constant(i | j << 4, 8))


class _Instructions(Field):
    """Carry-less multiply instructions. Products add up unreduced, so their sum is reduced once."""

    def __init__(self, register: int, instruction: Callable[[Word, int, Word, int], Word]) -> None:
        self.register, self.instruction = register, instruction

    def _product(self, a: Word, i: int, b: Word, j: int) -> Word:
        """Half i of each element of a, times half j of b's."""
        lanes = min(self.register, a.size) // 8
        return join([self.instruction(x, i, y, j) for x, y in zip(a.split(lanes), b.split(lanes), strict=True)])

    def _unreduced(self, a: Word, b: Word) -> list[Word]:
        middle = self._product(a, 0, b, 1) ^ self._product(a, 1, b, 0)
        return [self._product(a, 0, b, 0), middle, self._product(a, 1, b, 1)]

    def _reduce(self, low: Word, middle: Word, high: Word) -> Word:
        polynomial = constant([ghash.POLYNOMIAL] * low.lanes, 64)
        middle = middle ^ low.rearrange((1, 0)) ^ self._product(low, 0, polynomial, 0)
        return high ^ middle.rearrange((1, 0)) ^ self._product(middle, 0, polynomial, 0)

    def multiply(self, a: Word, b: Word) -> Word:
        return self._reduce(*self._unreduced(a, b))

    def sum_of_products(self, a: Sequence[Word], b: Sequence[Word]) -> Word:
        sums = self._unreduced(a[-1], b[-1])
        for x, y in zip(a[-2::-1], b[-2::-1], strict=True):  # The first waits for the sum so far, so it goes last.
            sums = [old ^ new for old, new in zip(sums, self._unreduced(x, y), strict=True)]
        return self._reduce(*sums)


class WarpTables:
    """Multiplication by H^32 through sixteen tables in shared memory, one for each byte of the other factor.

    The table for byte p is the 16-byte column p of 256-byte rows. Eight threads are served at a time, and
    thread l visits the bytes in the order j xor (l mod 8), so they never meet in a bank, whatever the data.
    """

    def __init__(self, keys: Keys) -> None:
        self.tables = shared(TABLE_SIZE, "banked")
        # Only the rows of a single bit take a multiplication. Every other row is a sum of those.
        for i in together(8 * 16):
            row, column = 1 << (i >> 4), i & 15
            factor = select(constant(range(4)) == column >> 2, row << 8 * (column & 3), 0)
            self.tables.store(256 * row + 16 * column, Field().multiply(factor.view(64), power(keys, 32)))
        barrier()
        basis = [self.tables.slice(16 * (thread() & 15), 16).load(256 << bit, 32, 4) for bit in range(8)]
        barrier()
        for i in together(256 * 16):
            self.tables.store(16 * i, reduce(operator.xor, [x & -(i >> 4 + bit & 1) for bit, x in enumerate(basis)]))
        barrier()
        lane = thread() & 7
        self.swapped = lane >= 4
        self.columns = [lane * 0x10101010 ^ four for four in (0x30201000, 0x70605040)]
        # Byte 0 of an address is its column and byte 1 its row. The column's sign fills the rest with zeros.
        self.selectors = [(lane & 3 ^ j) << 4 | 0xCC04 + j for j in range(4)]

    def multiply(self, factor: Word) -> Word:
        words = factor.view(32)
        entries = [
            self.tables.slice(pick_bytes(four, self.columns[i % 2], selector), 16).load(i // 2 * 128, 32, 4)
            for i, four in enumerate(select(self.swapped, words.rearrange((1, 0)), words).split())
            for selector in self.selectors
        ]
        return reduce(operator.xor, entries).view(64)
