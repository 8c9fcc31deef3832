"""The field of Poly1305 (RFC 8439, section 2.5): the integers modulo p = 2^130 - 5.

An element is a list of limbs, least significant first, each in a 64-bit word. It is only ever nearly reduced: a limb
may run a bit over its width. Outside the field, a number is a list of 32-bit digits, which are in 64-bit words too.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import product

from .._ir.words import Value, widening_product

Number = Sequence[Value]

_DIGIT = 2**32 - 1


def clamp(low: Value, high: Value) -> tuple[Value, Value]:
    """The halves of r."""
    return low & 0x0FFFFFFC0FFFFFFF, high & 0x0FFFFFFC0FFFFFFC


def add(a: Number, b: Number) -> list[Value]:
    return [x + y for x, y in zip(a, b, strict=True)]


def _carried(columns: Number, bits: int) -> list[Value]:
    """The same number with `bits` bits in each place, but for the last, which takes what is left."""
    x = list(columns)
    for i in range(len(x) - 1):
        x[i], x[i + 1] = x[i] & (1 << bits) - 1, x[i + 1] + (x[i] >> bits)
    return x


def tag(digits: Number, s: Number) -> list[Value]:
    """(h mod p + s) mod 2^128, from the five digits of h and the four of s.

    With h = 2^130 t + low, h // p is t, or one more if low + 5 t reaches p. Taking p away is then adding 5.
    """
    lowest, *others = digits
    quotient = _carried([lowest + 5 * (digits[4] >> 2) + 5, *others], 32)[4] >> 2
    return _carried(add([lowest + 5 * quotient, *others], [*s, 0]), 32)[:4]


class Field:
    """Five limbs of 26 bits, so that products of 32 bits by 32 have room to add up."""

    bits, count = 26, 5

    def wrapped(self, x: Value) -> Value:
        """What x, one place past the last limb, is worth in the first: 2^130 is 5."""
        return x + (x << 2) << self.bits * self.count - 130

    def element(self, *words: Value) -> list[Value]:
        """From the two 64-bit halves of a block, and a third word for what lies above them."""
        limbs = []
        for at, shift in (divmod(self.bits * i, 64) for i in range(self.count)):
            limbs.append(words[at] >> shift | (words[at + 1] << 64 - shift if shift + self.bits > 64 else 0))
        return [*(limb & (1 << self.bits) - 1 for limb in limbs[:-1]), limbs[-1]]

    def digits(self, element: Number) -> list[Value]:
        columns: list[Value] = [0] * 5
        for i, limb in enumerate(element):
            at, shift = divmod(self.bits * i, 32)
            columns[at : at + 2] = add(columns[at : at + 2], [limb << shift & _DIGIT, limb >> 32 - shift])
        return _carried(columns, 32)

    def reduce(self, columns: Number) -> list[Value]:
        lowest, *others, over = _carried([*columns, 0], self.bits)
        return [*_carried([lowest + self.wrapped(over), others[0]], self.bits), *others[1:]]

    def factor(self, element: Number) -> list[Value]:
        """An element made ready to multiply by: its limbs, after those that are used where a product wraps."""
        return [*map(self.wrapped, element[1:]), *element]

    def terms(self, elements: Iterable[Number], factors: Sequence[Number]) -> Iterator[tuple[int, Value, Value]]:
        """Each pair of limbs to multiply, after the column that their product falls in. The columns take turns."""
        for a, b in zip(elements, factors, strict=True):
            for j, column in product(range(self.count), repeat=2):
                yield column, a[j], b[self.count - 1 + column - j]

    def sum_of_products(self, elements: Iterable[Number], factors: Sequence[Number], plus: Number) -> list[Value]:
        """It is reduced once. Each product adds under 2^57 to a column, so there is room for many."""
        columns = [*plus]
        for i, x, y in self.terms(elements, factors):
            columns[i] = columns[i] + widening_product(x, y)
        return self.reduce(columns)

    def multiply(self, a: Number, b: Number) -> list[Value]:
        return self.sum_of_products([a], [self.factor(b)], [0] * self.count)
