"""The generated S-box circuits against the definition in FIPS 197, on every input."""

import pytest

from lanecrypt._primitives.aes_circuits import THREE_INPUT, TWO_INPUT

AND, OR, XOR, AND_NOT, NOT = 0x8, 0xE, 0x6, 0x4, 0x3


def run(circuit, x):
    gates, outputs = circuit
    wires = [x >> bit & 1 for bit in range(8)]
    for table, *operands in gates:
        row = 0
        for operand in operands:
            row = 2 * row + wires[operand]
        wires.append(table >> row & 1)
    return sum(wires[output] << bit for bit, output in enumerate(outputs))


def times(a, b):
    product = 0
    for bit in range(8):
        product ^= a * (b >> bit & 1)
        a = a << 1 ^ 0x11B * (a >> 7)
    return product


def substitute(x):
    """FIPS 197, section 5.1.1."""
    b = next((y for y in range(256) if times(x, y) == 1), 0)
    return 0x63 ^ sum((sum(b >> (i + k) % 8 for k in (0, 4, 5, 6, 7)) & 1) << i for i in range(8))


@pytest.mark.parametrize("circuit", [THREE_INPUT, TWO_INPUT], ids=["three", "two"])
def test_circuit_computes_the_sbox(circuit):
    assert run(circuit, 0x53) == 0xED  # the standard's example
    assert [run(circuit, x) for x in range(256)] == [substitute(x) for x in range(256)]


def test_gates_are_of_the_allowed_kinds():
    assert all(len(gate) == 4 and 0 <= gate[0] <= 0xFF for gate in THREE_INPUT[0])
    for table, a, b in TWO_INPUT[0]:
        assert table in (AND, OR, XOR, AND_NOT) or (table == NOT and a == b)


def test_circuits_stay_small():
    assert len(THREE_INPUT[0]) <= 59
    assert len(TWO_INPUT[0]) <= 102
