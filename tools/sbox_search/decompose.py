"""A large but correct first circuit, by recursive multiplexer decomposition with don't-cares."""

from itertools import product
from random import Random

from circuit import AND, AND_NOT, INPUTS, NOT, ONES, OR, XOR, Circuit, Gate, apply


def decompose(targets: list[int], arity: int, random: Random) -> Circuit:
    wires = list(INPUTS)
    gates: list[Gate] = []

    def add(*gate: int) -> int:
        gates.append(gate)
        wires.append(apply(gate, wires))
        return len(wires) - 1

    def build(target: int, care: int, selectors: list[int]) -> int:
        for wire, value in enumerate(wires):
            if not (value ^ target) & care:
                return wire
            if not (~value ^ target) & care:
                return add(0x0F, wire, wire, wire) if arity == 3 else add(NOT, wire, wire)
        for (a, x), (b, y) in product(enumerate(wires), repeat=2):
            for table, value in (AND, x & y), (OR, x | y), (XOR, x ^ y), (AND_NOT, x & ~y):
                if not (value ^ target) & care:
                    return add(table * 0x11, a, a, b) if arity == 3 else add(table, a, b)
        selector, *rest = random.sample(selectors, len(selectors))
        low = build(target, care & ~wires[selector], rest)
        change = build(target ^ wires[low], care & wires[selector], rest)
        if arity == 3:
            return add(0x78, low, change, selector)
        return add(XOR, low, add(AND, change, selector))

    roots = [build(target, ONES, list(range(6))) for target in targets]
    return Circuit(tuple(gates), tuple((AND, root, root) if arity == 3 else root for root in roots))
