"""The generated S-box circuits against the tables of FIPS 46-3, on every input."""

from collections.abc import Sequence

import pytest

from lanecrypt._primitives.des_circuits import THREE_INPUT, TWO_INPUT
from lanecrypt._primitives.des_sboxes import SBOXES

AND, OR, XOR, AND_NOT, NOT = 0x8, 0xE, 0x6, 0x4, 0x3

each_box = pytest.mark.parametrize("box", range(8), ids=lambda box: f"S{box + 1}")


def look_up(box: int, x: int) -> list[int]:
    value = SBOXES[box][(x >> 4 & 2) | (x & 1)][x >> 1 & 15]
    return [value >> bit & 1 for bit in (3, 2, 1, 0)]


def apply(gate: Sequence[int], wires: list[int]) -> int:
    table, *operands = gate
    row = 0
    for operand in operands:
        row = 2 * row + wires[operand]
    return table >> row & 1


def run(gates: Sequence[Sequence[int]], x: int) -> list[int]:
    wires = [x >> bit & 1 for bit in (5, 4, 3, 2, 1, 0)]
    for gate in gates:
        wires.append(apply(gate, wires))
    return wires


def test_there_are_eight_of_each() -> None:
    assert len(SBOXES) == len(THREE_INPUT) == len(TWO_INPUT) == 8


@each_box
def test_table_is_four_permutations(box: int) -> None:
    assert [sorted(row) for row in SBOXES[box]] == [list(range(16))] * 4


@each_box
def test_three_input_circuit_computes_its_table(box: int) -> None:
    gates, outputs = THREE_INPUT[box]
    for x in range(64):
        wires = run(gates, x)
        assert [apply(output, wires) for output in outputs] == look_up(box, x)


@each_box
def test_two_input_circuit_computes_its_table(box: int) -> None:
    gates, outputs = TWO_INPUT[box]
    for x in range(64):
        wires = run(gates, x)
        assert [wires[output] for output in outputs] == look_up(box, x)


@each_box
def test_three_input_gates_and_outputs_have_their_shapes(box: int) -> None:
    gates, outputs = THREE_INPUT[box]
    assert all(len(gate) == 4 and 0 <= gate[0] <= 0xFF for gate in gates)
    assert all(len(output) == 3 and 0 <= output[0] <= 0xF for output in outputs)


@each_box
def test_two_input_gates_are_of_the_allowed_kinds(box: int) -> None:
    gates, _ = TWO_INPUT[box]
    for table, a, b in gates:
        assert table in (AND, OR, XOR, AND_NOT) or (table == NOT and a == b)


def test_circuits_stay_small() -> None:
    assert sum(len(gates) for gates, _ in THREE_INPUT) <= 8 * 21
    assert sum(len(gates) for gates, _ in TWO_INPUT) <= 8 * 44
