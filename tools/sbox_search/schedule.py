"""Order a circuit's gates so that few wires are alive at once, which spares registers."""

from itertools import accumulate
from random import Random

from circuit import Circuit

MOVES = 60000


def alive(circuit: Circuit, order: list[int]) -> list[int]:
    """How many wires are alive after each gate, if the gates' wires are computed in `order`."""
    inputs = min(order)
    changes, needed = [], set(circuit.outputs)
    for wire in reversed(order):
        before = len(needed)
        needed.update(circuit.gates[wire - inputs][1:])
        changes.append(1 + before - len(needed))
    return list(accumulate(reversed(changes), initial=inputs))[1:]


def schedule(circuit: Circuit, inputs: int, random: Random) -> Circuit:
    """Anneal the order, by moving one gate at a time to anywhere between its operands and its readers."""
    gates = dict(enumerate(circuit.gates, inputs))
    readers = {wire: [other for other, gate in gates.items() if wire in gate[1:]] for wire in gates}
    order, cost = list(gates), float("inf")
    for move in range(MOVES):
        trial = order.copy()
        wire = trial.pop(random.randrange(len(trial)))
        first = max((trial.index(operand) + 1 for operand in gates[wire][1:] if operand in gates), default=0)
        trial.insert(random.randint(first, min(map(trial.index, readers[wire]), default=len(trial))), wire)
        counts = alive(circuit, trial)
        new = sum(counts) + 20 * max(counts)  # the sum gives a slope where the peak is flat
        if new <= cost + 3 * (1 - move / MOVES) * random.expovariate(1):
            order, cost = trial, new
    place = {wire: index for index, wire in enumerate([*range(inputs), *order])}
    moved = tuple((gates[wire][0], *(place[operand] for operand in gates[wire][1:])) for wire in order)
    return Circuit(moved, tuple(place[output] for output in circuit.outputs))
