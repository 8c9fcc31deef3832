"""DES (FIPS 46-3), bitsliced: a word holds the same bit of many blocks, and is called a plane.

Planes are listed in the standard's order, so its tables, which count from 1, only choose among them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import TypeVar

from .._ir.words import Value, gate
from .circuits import evaluate
from .des_circuits import THREE_INPUT, TWO_INPUT

BLOCK_SIZE = 8

# fmt: off
IP = tuple(first - 8 * i for first in (58, 60, 62, 64, 57, 59, 61, 63) for i in range(8))
E = tuple((4 * box + i - 1) % 32 + 1 for box in range(8) for i in range(6))
P = (16, 7, 20, 21, 29, 12, 28, 17, 1, 15, 23, 26, 5, 18, 31, 10,
     2, 8, 24, 14, 32, 27, 3, 9, 19, 13, 30, 6, 22, 11, 4, 25)
PC1 = (57, 49, 41, 33, 25, 17, 9, 1, 58, 50, 42, 34, 26, 18, 10, 2, 59, 51, 43, 35, 27, 19, 11, 3, 60, 52, 44, 36,
       63, 55, 47, 39, 31, 23, 15, 7, 62, 54, 46, 38, 30, 22, 14, 6, 61, 53, 45, 37, 29, 21, 13, 5, 28, 20, 12, 4)
PC2 = (14, 17, 11, 24, 1, 5, 3, 28, 15, 6, 21, 10, 23, 19, 12, 4, 26, 8, 16, 7, 27, 20, 13, 2,
       41, 52, 31, 37, 47, 55, 30, 40, 51, 45, 33, 48, 44, 49, 39, 56, 34, 53, 46, 42, 50, 36, 29, 32)
SHIFTS = 1, 1, 2, 2, 2, 2, 2, 2, 1, 2, 2, 2, 2, 2, 2, 1
# fmt: on

T = TypeVar("T")


def permute(planes: Sequence[T], table: Sequence[int]) -> list[T]:
    return [planes[position - 1] for position in table]


def enter(block: Sequence[T]) -> tuple[list[T], list[T]]:
    """The initial permutation: the left and right halves."""
    permuted = permute(block, IP)
    return permuted[:32], permuted[32:]


def leave(left: Sequence[T], right: Sequence[T]) -> list[T]:
    """The inverse of `enter`."""
    return permute([*left, *right], [IP.index(position) + 1 for position in range(1, 65)])


def subkeys(key: Sequence[T]) -> list[list[T]]:
    """The 48 planes of each round's key, from the 56 that PC1 chooses."""
    c, d = list(key[:28]), list(key[28:])
    return [permute(c[n:] + c[:n] + d[n:] + d[:n], PC2) for n in accumulate(SHIFTS)]


def feistel(left: Sequence[Value], right: Sequence[Value], key: Callable[[int], Value], ternary: bool) -> list[Value]:
    """left xor f(right, key), where key(i) gives a plane. `ternary` picks the circuits with three-input gates."""
    result, expanded = list(left), permute(right, E)
    for box in range(8):
        wires = [expanded[i] ^ key(i) for i in range(6 * box, 6 * box + 6)]
        places = [P.index(4 * box + bit + 1) for bit in range(4)]
        sums = (_ternary_sbox if ternary else _binary_sbox)(box, wires, [left[place] for place in places])
        for place, plane in zip(places, sums, strict=True):
            result[place] = plane
    return result


def _ternary_sbox(box: int, inputs: list[Value], addends: list[Value]) -> list[Value]:
    gates, outputs = THREE_INPUT[box]
    wires, pairs = evaluate(gates, inputs), zip(addends, outputs, strict=True)
    return [gate((table ^ 0xF) << 4 | table, addend, wires[a], wires[b]) for addend, (table, a, b) in pairs]


def _binary_sbox(box: int, inputs: list[Value], addends: list[Value]) -> list[Value]:
    gates, outputs = TWO_INPUT[box]
    wires = evaluate(gates, inputs)
    return [addend ^ wires[output] for addend, output in zip(addends, outputs, strict=True)]
