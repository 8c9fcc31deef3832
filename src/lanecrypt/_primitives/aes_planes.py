"""A round of AES (FIPS 197), bitsliced: a word holds the same bit of many bytes, and is called a plane.

A row of the state is eight planes, least significant first. Byte c of a plane is column c, and has a bit for each of
eight blocks. `ternary` picks the S-box whose gates have three inputs.
"""

from __future__ import annotations

from collections.abc import Sequence
from operator import xor

from .._ir.words import W32, Value, xor3
from . import aes
from .aes_circuits import THREE_INPUT, TWO_INPUT
from .circuits import evaluate

Row = Sequence[Value]
State = Sequence[Row]


def sub_bytes(row: Row, ternary: bool) -> Row:
    gates, outputs = THREE_INPUT if ternary else TWO_INPUT
    wires = evaluate(gates, row)
    return [wires[output] for output in outputs]


def unsub_bytes(row: Row, ternary: bool) -> Row:
    """The S-box is an inversion and then an affine map, so undoing that map on both sides gives its inverse."""

    def unmap(x: Row) -> Row:
        sums = [xor3(x[i - 6], x[i - 3], x[i - 1]) for i in range(8)]
        return [~plane if 0x05 >> i & 1 else plane for i, plane in enumerate(sums)]

    return unmap(sub_bytes(unmap(row), ternary))


def shift_rows(state: State, inverse: bool) -> State:
    return [[W32.rotr(plane, -8 * r if inverse else 8 * r) for plane in row] for r, row in enumerate(state)]


def xtime(row: Row) -> Row:
    return [row[7], *(row[i - 1] ^ row[7] if 0x1B >> i & 1 else row[i - 1] for i in range(1, 8))]


def mix_columns(state: State, folded: State) -> State:
    """MixColumns and AddRoundKey, in 76 gates. As in `aes.mix_column`, but the key joins the pairs: see `fold_key`."""
    below = [*state[1:], state[0]]
    pairs = [[*map(xor3, state[r], below[r], folded[r])] for r in range(4)]
    return [[*map(xor3, xtime(pairs[r]), below[r], pairs[r - 2])] for r in range(4)]


def unmix_columns(state: State, folded: State) -> State:
    """InvMixColumns and AddRoundKey, as in `aes.unmix_column`."""
    fourfold = [xtime(xtime([*map(xor, state[r], state[r + 2])])) for r in range(2)]
    return mix_columns([[*map(xor, state[r], fourfold[r % 2])] for r in range(4)], folded)


def fold_key(column: Value) -> Value:
    """The f for which 2f[r] + f[r + 2] is row r of a round key's column k. That is (2k[r] + k[r + 2]) / 5."""
    fivefold = aes.xtime(column) ^ W32.rotr(column, 16)
    folded: Value = 0
    for bit in f"{0x52:b}":  # The inverse of 5, by Horner's rule.
        folded = aes.xtime(folded) ^ (fivefold if bit == "1" else 0)
    return folded
