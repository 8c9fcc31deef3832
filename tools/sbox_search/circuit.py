"""The S-boxes, and circuits as they are stored.

A function of an S-box's inputs is held as its 256-bit truth table: bit x is its value on input x. DES has only 64
inputs, so its tables repeat.
"""

import runpy
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

PRIMITIVES = Path(__file__).resolve().parents[2] / "src" / "lanecrypt" / "_primitives"
ONES = 2**256 - 1
AND, OR, XOR, AND_NOT, NOT = 0x8, 0xE, 0x6, 0x4, 0x3

Gate = tuple[int, ...]


class Box(NamedTuple):
    name: str
    inputs: list[int]
    targets: list[int]
    merges: bool  # whether an output may be any function of two wires, where gates have three inputs


class Circuit(NamedTuple):
    gates: tuple[Gate, ...]
    outputs: tuple[Gate | int, ...]


def _tables(values: Sequence[int], bits: Sequence[int]) -> list[int]:
    return [sum((value >> bit & 1) << x for x, value in enumerate(values)) for bit in bits]


def _des(number: int, rows: Sequence[Sequence[int]]) -> Box:
    values = [rows[(x >> 4 & 2) | (x & 1)][x >> 1 & 15] for x in range(256)]
    return Box(f"S{number}", _tables(range(256), range(6)[::-1]), _tables(values, range(4)[::-1]), merges=True)


POWERS = [1]  # of x + 1, which generates AES's field
while len(POWERS) < 255:
    POWERS.append(POWERS[-1] ^ POWERS[-1] << 1 ^ 0x11B * (POWERS[-1] >> 7))


def _aes() -> Box:
    inverses = [0] + [POWERS[-POWERS.index(x)] for x in range(1, 256)]
    products = [x ^ x << 1 ^ x << 2 ^ x << 3 ^ x << 4 for x in inverses]
    values = [x ^ x >> 8 ^ 0x63 for x in products]
    return Box("AES", _tables(range(256), range(8)), _tables(values, range(8)), merges=False)


DES = [_des(*pair) for pair in enumerate(runpy.run_path(str(PRIMITIVES / "des_sboxes.py"))["SBOXES"], 1)]
AES = _aes()


def apply(gate: Gate, wires: Sequence[int]) -> int:
    table, *operands = gate
    rows = [ONES]
    for operand in operands:
        rows = [row & half for row in rows for half in (~wires[operand], wires[operand])]
    return sum(row for index, row in enumerate(rows) if table >> index & 1)


def evaluate(box: Box, circuit: Circuit) -> list[int]:
    wires = list(box.inputs)
    for gate in circuit.gates:
        wires.append(apply(gate, wires))
    return [wires[output] if isinstance(output, int) else apply(output, wires) for output in circuit.outputs]
