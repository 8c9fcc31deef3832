"""Turn a circuit under search into one that can be stored."""

from random import Random

from circuit import AND, AND_NOT, NOT, ONES, OR, XOR, Box, Circuit, Gate, apply
from net import Record


def export(box: Box, net: Record, random: Random) -> Circuit:
    wires = range(len(box.inputs), net["size"])
    gates = [(int(net["table"][wire]), *net["operands"][wire].tolist()) for wire in wires]
    gates, outputs = gates[: -len(box.targets)], gates[-len(box.targets) :]
    if net["output_arity"] == 2:
        return Circuit(tuple(gates), tuple(map(_two_operands, outputs)))
    values = [int.from_bytes(value.tobytes(), "little") for value in net["value"][: len(box.inputs) + len(gates)]]
    if net["arity"] == 3:
        return _absorb_inverters(box, gates, values)
    tries = (_place_inverters(box, gates, values, site, random) for site in range(len(values)) for _ in range(12))
    return min(tries, key=lambda circuit: len(circuit.gates))


def _absorb_inverters(box: Box, free: list[Gate], values: list[int]) -> Circuit:
    """Invert each gate that holds an output's inverse, and make up for that in the tables of its readers."""
    exact = [value ^ ONES if value ^ ONES in box.targets else value for value in values]
    gates = []
    for (_, *operands), wanted in zip(free, exact[len(box.inputs) :], strict=True):
        table = sum(1 << row for row in range(8) if apply((1 << row, *operands), exact) & wanted)
        gates.append((table, *operands))
    return Circuit(tuple(gates), tuple(map(exact.index, box.targets)))


def _two_operands(gate: Gate) -> Gate:
    """The same function as `gate`, which repeats an operand, with a table of four rows."""
    table, *operands = gate
    a, b = min(operands), max(operands)
    short = 0
    for row in range(4):
        x, y, z = (row >> 1 if operand == a else row & 1 for operand in operands)
        short |= (table >> (4 * x + 2 * y + z) & 1) << row
    return short, a, b


def _place_inverters(box: Box, free: list[Gate], values: list[int], site: int, random: Random) -> Circuit:
    """Rewrite gates with free inversions as AND, OR, XOR and AND NOT, each right up to its polarity.

    These four map zeros to zero and no S-box does, so a circuit needs at least one NOT. This puts one on wire
    `site` for a random half of its readers, and one more on each output that still comes out inverted.
    """
    gates: list[Gate] = []
    wire_of = {value: wire for wire, value in enumerate(box.inputs)}

    def add(value: int, *gate: int) -> None:
        wire_of[value] = len(box.inputs) + len(gates)
        gates.append(gate)

    def exactly(value: int) -> int:
        if value not in wire_of:
            add(value, NOT, wire_of[value ^ ONES], wire_of[value ^ ONES])
        return value

    def either(wire: int) -> int:
        if wire == site:
            return exactly(values[wire] ^ random.choice((0, ONES)))
        return values[wire] if values[wire] in wire_of else values[wire] ^ ONES

    for (_, *operands), wanted in zip(free, values[len(box.inputs) :], strict=True):
        if wanted in wire_of or wanted ^ ONES in wire_of:
            continue
        x, y = either(min(operands)), either(max(operands))
        a, b = wire_of[x], wire_of[y]
        options = {
            0: (XOR, a, a),
            x & y: (AND, a, b),
            x | y: (OR, a, b),
            x ^ y: (XOR, a, b),
            x & ~y: (AND_NOT, a, b),
            y & ~x: (AND_NOT, b, a),
        }
        value = wanted if wanted in options else wanted ^ ONES
        add(value, *options[value])
    outputs = tuple(wire_of[exactly(value)] for value in box.targets)
    return Circuit(tuple(gates), outputs)
