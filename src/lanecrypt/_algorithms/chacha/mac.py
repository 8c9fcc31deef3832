"""Poly1305 in each lane of a vector, under the one-time key that ChaCha20 makes for it (RFC 8439, section 2.8)."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ..._ir.control import Variables, loop
from ..._ir.memory import Pointer
from ..._ir.program import Target
from ..._ir.words import W32, Value, Word, alike, constant, intrinsic, select, wide, word
from ..._primitives import chacha20, poly1305
from ..._primitives.poly1305 import Field, Number

SUM_SIZE = 20
"""In memory, the polynomial of a text is five digits. Its last block is not yet multiplied by r."""


def field_for(target: Target) -> Field:
    return _WideField() if "avx512ifma" in target.features and target.vector_bits == 512 else Field()


class _WideField(Field):
    """Three limbs of 44 bits in each of eight lanes. AVX-512 adds the low or the high 52 bits of a product to a sum."""

    bits, count = 44, 3

    def sum_of_products(self, elements: Iterable[Number], factors: Sequence[Number], plus: Number) -> list[Value]:
        lows, highs = spread(plus, 8), spread([0] * self.count, 8)
        for i, *pair in self.terms(elements, factors):
            lows[i] = intrinsic("x86.avx512.vpmadd52l.uq.512", lows[i], *spread(pair, 8))
            highs[i] = intrinsic("x86.avx512.vpmadd52h.uq.512", highs[i], *spread(pair, 8))
        *carries, over = (high << 52 - self.bits for high in highs)
        return self.reduce(poly1305.add(lows, [self.wrapped(over), *carries]))


def spread(values: Sequence[Value], lanes: int, bits: int = 64) -> list[Word]:
    """Each as a word of so many lanes."""
    words = [word(value, bits) for value in values]
    return [each.repeat(lanes // each.lanes) for each in words]


def halves(words: Sequence[Value]) -> list[Value]:
    """Digits, or 32-bit words, joined in pairs."""
    return [wide(low) | wide(high) << 32 for low, high in zip(words[::2], words[1::2], strict=True)]


def looped_rounds(state: Sequence[Value], count: int) -> list[Word]:
    """`chacha20.double_rounds` as a loop. Only NVIDIA's GPUs gain from a thousand instructions in a row."""
    x = Variables([*alike(*state)])
    for _ in loop(0, count):
        x.values = [*alike(*chacha20.double_rounds(x.values, 1))]
    return x.values


def small_block(state: Sequence[Value]) -> list[Word]:
    """One block of keystream, in the least code."""
    return [*alike(*map(W32.add, looped_rounds(state, chacha20.DOUBLE_ROUNDS), state))]


def times_power(field: Field, x: Number, base: Number, exponent: Word, bits: Word) -> tuple[Number, Number]:
    """x base^exponent, for public exponents of so many bits, and base^(2^bits)."""
    result, square = (Variables(spread(each, exponent.lanes)) for each in (x, base))
    for bit in loop(0, bits):
        old, wanted = result.values, exponent >> bit & 1 != 0
        product = field.multiply(old, square.values)
        result.values = [select(wanted, a, b) for a, b in zip(product, old, strict=True)]
        square.values = spread(field.multiply(square.values, square.values), exponent.lanes)
    return result.values, square.values


def _bit_length(x: Word) -> Word:
    length = word(0, 64)
    for step in 32, 16, 8, 4, 2, 1:
        length += select(x >> length >> step - 1 != 0, word(step, 64), 0)
    return length


class Mac:
    """Horner's rule. The total is multiplied by r before each block is added, and once more at the end."""

    def __init__(self, field: Field, one_time_key: Sequence[Word], lanes: int = 1) -> None:
        self.field, self.lanes, self.s = field, lanes, [*map(wide, one_time_key[4:8])]
        self.r = spread(field.element(*poly1305.clamp(*halves(one_time_key[:4])), 0), lanes)
        self._total = Variables(spread([0] * field.count, lanes))

    @property
    def total(self) -> Number:
        return self._total.values

    @total.setter
    def total(self, new: Number) -> None:
        self._total.values = spread(new, self.lanes)

    def absorb(self, block: Sequence[Value], active: Value = True, factor: Number | None = None) -> None:
        """Add the halves of a block in the active lanes. The AEAD pads with zeros, so every block is whole."""
        field, total = self.field, self.total
        added = field.sum_of_products([total], [factor or field.factor(self.r)], field.element(*block, 1))
        self.total = [select(active, new, old) for new, old in zip(added, total, strict=True)]

    def advance(self, blocks: Word, most: Word) -> None:
        """Multiply each lane by r to the power of its public count, which is at most `most`."""
        self.total, _ = times_power(self.field, self.total, self.r, blocks, _bit_length(most))

    def add(self, digits: Sequence[Value]) -> None:
        """Add the polynomial of a text, after advancing past its blocks."""
        self.total = self.field.reduce(poly1305.add(self.total, self.field.element(*halves([*digits, 0]))))

    def digits(self) -> Number:
        return self.field.digits(self.total)

    def tag(self, associated: Value, text: Value) -> list[Word]:
        """The four words that close a message of these sizes."""
        self.absorb([associated, text])
        digits = self.field.digits(self.field.multiply(self.total, self.r))
        return [digit.to(32) for digit in spread(poly1305.tag(digits, self.s), self.lanes)]


def add_into(total: Pointer, digits: Sequence[Value]) -> None:
    """Add to a sum that other teams add to. Whoever makes a digit wrap carries, so the order does not matter."""
    carry = constant(0, 64)
    for i, digit in enumerate(digits):
        amount = carry + digit
        carry = (amount >> 32) + (total.fetch_add(4 * i, amount.to(32)).to(64) + (amount & 0xFFFFFFFF) >> 32)
