"""Running a stored Boolean circuit on planes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from .._ir.words import Value, gate

_BINARY_GATES: dict[int, Callable[[Value, Value], Value]] = {
    0x8: lambda a, b: a & b,
    0xE: lambda a, b: a | b,
    0x6: lambda a, b: a ^ b,
    0x4: lambda a, b: a & ~b,
    0x3: lambda a, _: ~a,
}


def evaluate(gates: Iterable[Sequence[int]], inputs: Sequence[Value]) -> list[Value]:
    """Every wire: the inputs, and then one for each gate, which is a truth table and two or three earlier wires."""
    wires = list(inputs)
    for table, *numbers in gates:
        operands = [wires[number] for number in numbers]
        wires.append(gate(table, *operands) if len(operands) == 3 else _BINARY_GATES[table](*operands))
    return wires
