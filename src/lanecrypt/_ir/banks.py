"""The proof that a lookup in shared memory takes the same time whatever the secrets are.

For each thread of a warp, it works out which bits of the address follow from the thread's place in the warp alone.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from .operations import Op
from .program import Node
from .words import pick_bytes

_WARP, _BANKS, _BANK_SIZE = 32, 32, 4


class Bits(NamedTuple):
    """The bits of one lane that are certainly 1, and those that are certainly 0."""

    ones: int = 0
    zeros: int = 0

    @property
    def known(self) -> int:
        return self.ones | self.zeros


Lane = tuple[Bits, ...]
"""What each thread of a warp holds."""


class Warp:
    def __init__(self) -> None:
        self._seen: dict[int, list[Lane]] = {}

    def keeps_apart(self, load: Node) -> bool:
        """Whether no two threads that are served together can ask one bank. Wide loads are served a few at a time."""
        size, row = max(load.bits * load.lanes // 8, _BANK_SIZE), _BANKS * _BANK_SIZE
        column, (offsets,) = (row - 1) & -size, self._lanes(load.args[1])
        places = {(thread // (row // size), offset.ones & column) for thread, offset in enumerate(offsets)}
        return len(places) == _WARP and not load.immediate % size and all(x.known & column == column for x in offsets)

    def _lanes(self, node: Node) -> list[Lane]:
        if node.number not in self._seen:
            self._seen[node.number] = self._evaluate(node)
        return self._seen[node.number]

    def _evaluate(self, node: Node) -> list[Lane]:
        if node.op is Op.CONSTANT:
            return [(_where((1 << node.bits) - 1, value),) * _WARP for value in node.values]
        if node.op is Op.THREAD:
            return [tuple(_where(_WARP - 1, thread) for thread in range(_WARP))]
        if node.op is Op.SHUFFLE:
            pool = [lane for source in node.args for lane in self._lanes(source)]
            return [pool[i] for i in node.values]
        if node.op not in _RULES:
            return [(Bits(),) * _WARP] * node.lanes
        args, widths = [self._lanes(arg) for arg in node.args], (node.args[-1].bits, node.bits)
        return [_in_each_thread(node.op, *widths, *[arg[i % len(arg)] for arg in args]) for i in range(node.lanes)]


_RULES: dict[Op, Callable[..., Bits]] = {
    Op.AND: lambda _, a, b: Bits(a.ones & b.ones, a.zeros | b.zeros),
    Op.OR: lambda _, a, b: Bits(a.ones | b.ones, a.zeros & b.zeros),
    Op.XOR: lambda _, a, b: _where(a.known & b.known, a.ones ^ b.ones),
    # Carries only move up, so a result is known as far up as both terms are.
    Op.ADD: lambda _, a, b: _where(_low_run(a.known & b.known), a.ones + b.ones),
    Op.MUL: lambda _, a, b: _where(min(_moved_up(a, b), _moved_up(b, a)), a.ones * b.ones),
    Op.DOT_BYTES: lambda _, a, b, c: _where(_low_run(c.known & _zero_in_every_byte(b)), c.ones),
    Op.CAST: lambda bits, a: Bits(a.ones, a.zeros | -1 << bits),
    Op.SELECT: lambda _, a, b, c: b if a.ones else c if a.zeros else Bits(),
    Op.EQ: lambda bits, a, b: _where(1, a.ones == b.ones) if a.known.bit_count() == bits else Bits(),
    Op.SHL: lambda bits, a, b: Bits(a.ones << b.ones % bits, ~(~a.zeros << b.ones % bits)),
    Op.SHR: lambda bits, a, b: Bits(a.ones >> b.ones % bits, (a.zeros | -1 << bits) >> b.ones % bits),
    Op.PICK_BYTES: lambda _, a, b, c: Bits._make(pick_bytes(x, y, c.ones) for x, y in zip(a, b, strict=True)),
}
"""From the operands' width and the operands. Of any other operation's result, no bit is taken to be known."""


@cache
def _in_each_thread(op: Op, given_bits: int, made_bits: int, *args: Lane) -> Lane:
    if op in (Op.EQ, Op.SHL, Op.SHR, Op.PICK_BYTES) and any(x.known.bit_count() < given_bits for x in args[-1]):
        return (Bits(),) * _WARP  # Their rules take the last operand to be known in full.
    results, mask = (_RULES[op](given_bits, *each) for each in zip(*args, strict=True)), (1 << made_bits) - 1
    return tuple(Bits(result.ones & mask, result.zeros & mask) for result in results)


def _where(known: int, value: int) -> Bits:
    return Bits(value & known, ~value & known)


def _low_run(bits: int) -> int:
    """The ones that a number ends in."""
    return bits & ~(bits + 1)


def _zero_in_every_byte(x: Bits) -> int:
    return x.zeros & x.zeros >> 8 & x.zeros >> 16 & x.zeros >> 24


def _moved_up(a: Bits, b: Bits) -> int:
    """What is known of a product: the zeros that end b move the known part of a up."""
    return _low_run(a.known) << _low_run(b.zeros).bit_length() | _low_run(b.zeros)
