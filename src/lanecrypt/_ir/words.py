"""Traced words, and the operations that work alike on them and on ints.

A word is unsigned and wraps. A shift count is taken modulo the width. An int beside a word takes the word's
type, and a one-lane word beside a vector is repeated in every lane. Comparisons give words of one bit.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NoReturn, TypeAlias, TypeVar, overload

from .operations import Op
from .program import CONSTANT, SHUFFLE, VIEW, Node, current


def _operator(op: Op, *, swap: bool = False, test: bool = False) -> Callable[[Word, Value], Word]:
    ignores_zero = not swap and op in (Op.ADD, Op.OR, Op.XOR, Op.SHL, Op.SHR)

    def record(self: Word, other: Value) -> Word:
        if ignores_zero and isinstance(other, int) and other == 0:
            return self
        pair = (self, other) if isinstance(other, Word) and other.lanes == self.lanes else alike(self, other)
        return Word(op, pair[::-1] if swap else pair, 1 if test else self.bits, pair[0].lanes)

    return record


class Word(Node):
    """A value that a kernel will compute."""

    __slots__ = ()
    args: tuple[Word, ...]  # But for a memory or a slot, which only the printers and the checks look at.

    __add__ = __radd__ = _operator(Op.ADD)
    __mul__ = __rmul__ = _operator(Op.MUL)
    __and__ = __rand__ = _operator(Op.AND)
    __or__ = __ror__ = _operator(Op.OR)
    __xor__ = __rxor__ = _operator(Op.XOR)
    __sub__, __rsub__ = _operator(Op.SUB), _operator(Op.SUB, swap=True)
    __lshift__, __rlshift__ = _operator(Op.SHL), _operator(Op.SHL, swap=True)
    __rshift__, __rrshift__ = _operator(Op.SHR), _operator(Op.SHR, swap=True)
    __floordiv__, __mod__ = _operator(Op.DIV), _operator(Op.REM)
    __lt__, __gt__ = _operator(Op.LT, test=True), _operator(Op.LT, test=True, swap=True)
    __le__, __ge__ = _operator(Op.LE, test=True), _operator(Op.LE, test=True, swap=True)
    __eq__ = _operator(Op.EQ, test=True)  # type: ignore[assignment]
    __ne__ = _operator(Op.NE, test=True)  # type: ignore[assignment]

    def __invert__(self) -> Word:
        return self ^ -1

    def __neg__(self) -> Word:
        return 0 - self

    def __bool__(self) -> NoReturn:
        raise TypeError("a traced word has no value yet, so Python cannot branch on it; use select or when")

    def __getitem__(self, lanes: int | slice) -> Word:
        chosen = range(self.lanes)[lanes]
        return shuffle([self], [chosen] if isinstance(chosen, int) else chosen)

    @property
    def size(self) -> int:
        """Bytes in all lanes together."""
        return self.bits * self.lanes // 8

    def folded(self) -> Value:
        """Its value as an int if it is a constant of one lane, or else the word itself."""
        return self.values[0] if self.op is CONSTANT and self.lanes == 1 else self

    def to(self, bits: int) -> Word:
        """Each lane cut, or extended with zeros, to `bits` bits."""
        return self if bits == self.bits else Word(Op.CAST, (self,), bits, self.lanes)

    def view(self, bits: int) -> Word:
        """The same little-endian bytes as lanes of another width."""
        source = self.args[0] if self.op is VIEW else self
        return source if bits == source.bits else Word(VIEW, (source,), bits, self.bits * self.lanes // bits)

    def split(self, lanes: int = 1) -> list[Word]:
        """Consecutive runs of `lanes` lanes."""
        return [self[i : i + lanes] for i in range(0, self.lanes, lanes)]

    def repeat(self, times: int) -> Word:
        """The whole vector, `times` times over."""
        return shuffle([self], list(range(self.lanes)) * times)

    def rearrange(self, pattern: Sequence[int]) -> Word:
        """Reorder each run of len(pattern) lanes."""
        return shuffle([self], [run + i for run in range(0, self.lanes, len(pattern)) for i in pattern])


Value: TypeAlias = Word | int
V = TypeVar("V", Word, Value)


def constant(values: int | Sequence[int], bits: int = 32) -> Word:
    """A known word, with one lane for each value."""
    lanes = (values % (1 << bits),) if isinstance(values, int) else tuple([value % (1 << bits) for value in values])
    return Word(CONSTANT, (), bits, len(lanes), 0, lanes)


def word(value: Value, bits: int = 32) -> Word:
    """A word as it is, or an int as a word of `bits` bits."""
    return value if isinstance(value, Word) else constant(value, bits)


def known(value: Value) -> int:
    """A value that the caller knows to be an int."""
    assert isinstance(value, int)
    return value


def alike(*values: Value) -> tuple[Word, ...]:
    """The values as words, with ints and single lanes made to fit. Ints alone have 32 bits."""
    bits, lanes = 32, 0
    for value in values:
        if isinstance(value, Word) and value.lanes > lanes:
            bits, lanes = value.bits, value.lanes
    words = [value if isinstance(value, Word) else constant(value, bits) for value in values]
    return tuple(words if lanes <= 1 else [each.repeat(lanes) if each.lanes == 1 else each for each in words])


def shuffle(sources: Sequence[Word], indices: Sequence[int]) -> Word:
    """The lanes at `indices` of the sources laid end to end."""
    first, picks = sources[0], tuple(indices)
    if first.op is CONSTANT and all(source.op is CONSTANT for source in sources):
        values = [value for source in sources for value in source.values]
        return constant([values[i] for i in picks], first.bits)
    if len(sources) == 1 and len(picks) == first.lanes and picks == tuple(range(first.lanes)):
        return first
    if len(sources) == 1 and first.op is SHUFFLE:
        return shuffle(first.args, [first.values[i] for i in picks])
    if len(sources) > 1 and min(picks) >= first.lanes:
        return shuffle(sources[1:], [i - first.lanes for i in picks])
    if len(sources) > 1 and max(picks) < sum(source.lanes for source in sources[:-1]):
        return shuffle(sources[:-1], picks)
    return Word(SHUFFLE, tuple(sources), first.bits, len(picks), 0, picks)


def weave(a: Word, b: Word, pattern: Sequence[int]) -> Word:
    """In each run of n = len(pattern) lanes, those of a (0 to n - 1) and of b (n to 2n - 1) that the pattern names."""
    n = len(pattern)
    return shuffle([a, b], [run + i % n + i // n * a.lanes for run in range(0, a.lanes, n) for i in pattern])


def wide(value: Value) -> Value:
    """A word extended to 64 bits, or an int as it is."""
    return value if isinstance(value, int) else value.to(64)


def join(parts: Sequence[Value], bits: int = 32) -> Word:
    """The parts' lanes, end to end. Ints among them have `bits` bits."""
    words = [word(part, bits) for part in parts]
    return shuffle(words, range(sum(part.lanes for part in words)))


@overload
def select(condition: Value, chosen: Value, otherwise: Word) -> Word: ...
@overload
def select(condition: Value, chosen: V, otherwise: Value) -> V: ...
def select(condition: Value, chosen: Value, otherwise: Value) -> Value:
    """`chosen` in the lanes where the condition holds. Two ints make a word of 32 bits."""
    if isinstance(condition, int) and isinstance(chosen, int) and isinstance(otherwise, int):
        return chosen if condition else otherwise
    a, b = alike(chosen, otherwise)
    if isinstance(condition, int):
        return a if condition else b
    if a.lanes == 1 < condition.lanes:
        a, b = a.repeat(condition.lanes), b.repeat(condition.lanes)
    return Word(Op.SELECT, (condition, a, b), a.bits, a.lanes)


def minimum(a: V, b: Value) -> V:
    return select(a < b, a, b)


def maximum(a: V, b: Value) -> V:
    return select(a < b, b, a)


def byteswap(x: Word) -> Word:
    """Each lane with its bytes in the opposite order."""
    if x.op is Op.PICK_BYTES:
        low, high, selector = x.args
        backwards = selector >> 12 & 0xF | selector >> 4 & 0xF0 | selector << 4 & 0xF00 | selector << 12 & 0xF000
        return word(pick_bytes(low, high, backwards))
    if x.bits == 64 and "ptx" in current().target.features:
        return byteswap(x.view(32)).rearrange((1, 0)).view(64)
    return Word(Op.BYTESWAP, (x,), x.bits, x.lanes)


def widening_product(a: Value, b: Value) -> Value:
    """The product of the low halves of two 64-bit words."""
    if isinstance(a, Word) and isinstance(b, Word) and "ptx" in current().target.features:
        return Word(Op.WIDENING_PRODUCT, alike(a, b), 64, max(a.lanes, b.lanes))
    return (a & 0xFFFFFFFF) * (b & 0xFFFFFFFF)


def reveal(x: Word) -> Word:
    """Declare that a value made from secrets is public, as a verdict or a length is."""
    return Word(Op.REVEAL, (x,), x.bits, x.lanes)


def intrinsic(name: str, *args: Word) -> Word:
    """An instruction from the printer's table. Its result has the type of its first argument."""
    return Word(Op.INTRINSIC, args, args[0].bits, args[0].lanes, name=name)


def has_gates(x: Word) -> bool:
    """Whether `gate` is one instruction on such a word. On a CPU it must fill a vector."""
    target = current().target
    return target.ternary and x.bits == 32 and (target.gpu or x.lanes == target.vector_bits // 32)


def xor3(a: Value, b: Value, c: Value) -> Value:
    """a ^ b ^ c. If `a` is a word that takes one gate, a compiler cannot regroup it, and so undo what is shared."""
    return gate(0x96, a, b, c) if isinstance(a, Word) and has_gates(a) else a ^ b ^ c


def gate(table: int, a: Value, b: Value, c: Value) -> Value:
    """Bit 4a + 2b + c of `table`, at every bit position: one instruction on NVIDIA GPUs and AVX-512."""
    if any(isinstance(x, Word) for x in (a, b, c)) and has_gates((args := alike(a, b, c))[0]):
        return Word(Op.GATE, args, 32, args[0].lanes, table)
    rows = [i for i in range(8) if table >> i & 1]
    terms = [(a if i & 4 else ~a) & (b if i & 2 else ~b) & (c if i & 1 else ~c) for i in rows]
    return reduce(operator.or_, terms, a ^ a)


def pick_bytes(low: Value, high: Value, selector: Value) -> Value:
    """Byte i of the result is the byte of high:low that nibble i of the selector names.

    This is PTX's prmt on 32-bit words: a nibble with its top bit set gives that byte's sign in all 8 bits.
    """
    if any(isinstance(x, Word) for x in (low, high, selector)) and "ptx" in current().target.features:
        args = alike(low, high, selector)
        return Word(Op.PICK_BYTES, args, 32, args[0].lanes)
    result: Value = 0
    for i in range(4):
        nibble = selector >> 4 * i
        byte = select((nibble & 4) == 0, low, high) >> 8 * (nibble & 3) & 0xFF
        result = result | select((nibble & 8) == 0, byte, (byte >> 7) * 0xFF) << 8 * i
    return result


def dot_bytes(a: Value, weights: int, addend: Value) -> Value:
    """The addend plus each byte of `a` times that of `weights`. This is PTX's dp4a, which spares the logic unit."""
    if isinstance(a, Word) and "ptx" in current().target.features:
        args = alike(a, weights, addend)
        return Word(Op.DOT_BYTES, args, 32, args[0].lanes)
    terms = [(a >> at & 0xFF) * weight for at in range(0, 32, 8) if (weight := weights >> at & 0xFF)]
    return W32.add(*terms, addend)


@dataclass(frozen=True)
class Ring:
    """Arithmetic modulo 2**bits. An int does not know its width, so the primitives say it through this."""

    bits: int

    def add(self, *terms: Value) -> Value:
        """The sum, taken from left to right, so put the term that is ready last at the end."""
        known = sum(term for term in terms if isinstance(term, int)) % (1 << self.bits)
        words = [term for term in terms if isinstance(term, Word)]
        if not words:
            return known
        total = words[0]
        for term in [constant(known, self.bits), *words[1:]] if known else words[1:]:
            args = alike(total, term)
            total = Word(Op.SUM, args, self.bits, args[0].lanes)
        return total

    def rotl(self, x: Value, count: int) -> Value:
        count %= self.bits
        if isinstance(x, int):
            x %= 1 << self.bits
            return (x << count | x >> (self.bits - count)) % (1 << self.bits)
        return Word(Op.ROTL, (x,), x.bits, x.lanes, count) if count else x

    def rotr(self, x: Value, count: int) -> Value:
        return self.rotl(x, -count)


W32, W64 = Ring(32), Ring(64)
