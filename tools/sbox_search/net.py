"""The circuit under search, and the compiled operations on it that every kind of move uses.

Inversions are free here. Every gate has three operands, and a smaller one repeats some. The last wires are the
outputs, which are not counted as gates and which nothing may read. An output's value is always its target, so an
output that is yet to be built is just one whose gate is wrong.

To replace a gate, call care_set and fill_pool, write the new gates with set_gate, and call tidy.
"""

from collections.abc import Sequence
from random import Random
from typing import Any

import numpy as np
from bits import WORDS, Table, compiled, get, inlined, put, select, some, spread, transpose
from circuit import Box, Gate, apply

CAPACITY = 255
POOL = 64
ABSENT, NEAR = POOL, POOL + 1  # places of wires that are not in the pool, and of those that must be
LONELY = 2000  # the price of a wire with one reader. Wires with few are avoided, so that they may lose those too
MASKS = -(np.arange(256)[:, None] >> np.arange(8) & 1)  # each bit of each gate's table, as a word

# Records reach compiled code as one pointer, so that a call costs no reference counting.
Record = Any
Nets = Any  # two NET records: a circuit, and scratch space for the walk
NET = np.dtype(
    [
        ("arity", "i8"),
        ("output_arity", "i8"),
        ("inputs", "i8"),
        ("outputs", "i8"),
        ("size", "i8"),  # wires, with the inputs and outputs
        ("value", "i8", (CAPACITY, WORDS)),
        ("table", "u1", CAPACITY),
        ("operands", "u1", (CAPACITY, 3)),
    ],
    align=True,
)
WORK = np.dtype(
    [
        ("flipped", "i8", (CAPACITY, WORDS)),  # each wire's value when the chosen gate is inverted
        ("value", "i8", (POOL, WORDS)),
        ("column", "i8", (64, WORDS)),  # for each S-box input, the pool members that are 1 on it
        ("separates", "i8", (64, WORDS)),  # for each pool member, the sampled pairs that it tells apart
        ("cells", "i8", (2, WORDS)),
        ("separators", "i8", 65),  # for each sampled pair, the pool members that tell it apart; then all of them
        ("sources", "i8", (4 * WORDS, 4)),  # where pairs come from: the index and bits of a word of `on` and of `off`
        ("keeps", "i8", POOL),  # the otherwise dead gates that reading a pool member keeps alive
        ("price", "i8", POOL),  # what else reading it costs, in 1024ths of a gate
        ("leaves", "i8", 5),
        ("random", "i8"),
        ("count", "i8"),  # of the pool: wires that the chosen gate may read
        ("wire", "u1", POOL),
        ("after", "u1", CAPACITY),  # whether a wire depends on the chosen gate
        ("readers", "u1", CAPACITY),
        ("order", "u1", CAPACITY),
        ("place", "u1", CAPACITY),  # a wire's index in the pool, or its new number while sorting
        ("table", "u1", CAPACITY),
        ("operands", "u1", (CAPACITY, 3)),
    ],
    align=True,
)


def new_work(random: Random) -> Record:
    work = np.zeros(1, WORK)[0]
    work["random"] = random.getrandbits(63)
    work["separators"][64] = -1
    return work


def new_nets(box: Box, arity: int, gates: Sequence[Gate]) -> Nets:
    """A net of three-operand `gates`, of which the last are the outputs."""
    nets = np.zeros(2, NET)
    net, inputs, values = nets[0], len(box.inputs), list(box.inputs)
    for gate in gates[: -len(box.targets)]:
        values.append(apply(gate, values))
    values += box.targets
    net["arity"], net["output_arity"] = arity, 2 if box.merges and arity == 3 else 1
    net["inputs"], net["outputs"], net["size"] = inputs, len(box.targets), len(values)
    net["value"][: len(values)] = [np.frombuffer(value.to_bytes(8 * WORDS, "little"), "<i8") for value in values]
    net["table"][inputs : len(values)] = [gate[0] for gate in gates]
    net["operands"][inputs : len(values)] = [gate[1:] for gate in gates]
    return nets


def size(nets: Nets) -> int:
    """The number of gates."""
    return int(nets[0]["size"] - nets[0]["inputs"] - nets[0]["outputs"])


@inlined
def below(work: Record, limit: int) -> int:
    """A random number in range(limit), from the top half of Knuth's 64-bit congruential generator."""
    work.random = work.random * 6364136223846793005 + 1442695040888963407
    return (work.random >> 32 & 0xFFFFFFFF) * limit >> 32


@inlined
def compute(net: Record, wire: int, values: Any) -> Table:
    table = net.table[wire]
    a, b = get(values, net.operands[wire, 0]), get(values, net.operands[wire, 1])
    c = get(values, net.operands[wire, 2])
    row0 = select(c, spread(MASKS[table, 1]), spread(MASKS[table, 0]))
    row1 = select(c, spread(MASKS[table, 3]), spread(MASKS[table, 2]))
    row2 = select(c, spread(MASKS[table, 5]), spread(MASKS[table, 4]))
    row3 = select(c, spread(MASKS[table, 7]), spread(MASKS[table, 6]))
    return select(a, select(b, row3, row2), select(b, row1, row0))


@compiled
def care_set(net: Record, work: Record, gate: int) -> Table:
    """The inputs on which inverting `gate` changes an output. Marks the wires that depend on it."""
    for wire in range(net.size):
        put(work.flipped, wire, get(net.value, wire))
        work.after[wire] = 0
    put(work.flipped, gate, ~get(net.value, gate))
    work.after[gate] = 1
    for wire in range(gate + 1, net.size):
        a, b, c = net.operands[wire, 0], net.operands[wire, 1], net.operands[wire, 2]
        if work.after[a] | work.after[b] | work.after[c]:
            work.after[wire] = 1
            put(work.flipped, wire, compute(net, wire, work.flipped))
    care = spread(0)
    for wire in range(net.size - net.outputs, net.size):
        care |= get(work.flipped, wire) ^ get(net.value, wire)
        work.after[wire] = 1
    return care


@compiled
def fill_pool(net: Record, work: Record, gate: int) -> int:
    """Collect wires that `gate` may read, and return the number of gates that only it keeps alive."""
    end, excess = net.size - net.outputs, -POOL
    for wire in range(net.size):
        work.readers[wire] = (wire < net.inputs) | (wire >= end)
        work.place[wire] = 0
        excess += 1 - work.after[wire]
    for wire in range(net.size - 1, net.inputs - 1, -1):
        live = (work.readers[wire] != 0) & (wire != gate)
        for k in range(3):
            work.readers[net.operands[wire, k]] += live
    # If there are too many, leave out a run of them, but none of those just below the gate.
    for k in range(9):
        operand = net.operands[gate, k // 3]
        work.place[operand] = work.place[net.operands[operand, k % 3]] = NEAR
    skip = below(work, end)
    for _ in range(end):
        if excess <= 0:
            break
        if work.readers[skip] and not work.after[skip] and work.place[skip] != NEAR:
            work.place[skip], excess = ABSENT, excess - 1
        skip = skip + 1 if skip + 1 < end else 0
    count = owned = 0
    for wire in range(end):
        if work.after[wire] or work.place[wire] == ABSENT or count == POOL:
            work.place[wire] = ABSENT
            continue
        keeps = 0
        if not work.readers[wire]:
            owned += 1
            keeps = 1 << count
            for k in range(3):
                member = work.place[net.operands[wire, k]]
                keeps |= work.keeps[member] if member != ABSENT else 0
        work.place[wire], work.wire[count], work.keeps[count] = count, wire, keeps
        work.price[count] = 0 if wire < net.inputs else LONELY // max(work.readers[wire], 1)
        put(work.value, count, get(net.value, wire))
        put(work.column, count, get(net.value, wire))
        count += 1
    work.count = count
    transpose(work.column)
    return owned


@inlined
def cell_of(row: int, a: Table, b: Table, c: Table) -> Table:
    """The inputs on which a gate of a, b and c reads `row` of its table."""
    return (a ^ spread((row >> 2) - 1)) & (b ^ spread((row >> 1 & 1) - 1)) & (c ^ spread((row & 1) - 1))


@inlined
def rows_met(inputs: Table, a: Table, b: Table, c: Table) -> int:
    """The rows of its table that a gate of a, b and c reads on `inputs`."""
    rows = 0
    for row in range(8):
        rows |= some(inputs & cell_of(row, a, b, c)) << row
    return rows


@compiled
def set_gate(net: Record, work: Record, wire: int, on: Table, off: Table, a: int, b: int, c: int) -> None:
    """Make `wire` a gate of wires a, b and c that is 1 on `on`, 0 on `off` and random where it is free."""
    x, y, z = get(net.value, a), get(net.value, b), get(net.value, c)
    net.table[wire] = (below(work, 256) | rows_met(on, x, y, z)) & ~rows_met(off, x, y, z)
    net.operands[wire, 0], net.operands[wire, 1], net.operands[wire, 2] = a, b, c
    if not net.size - net.outputs <= wire < net.size:
        put(net.value, wire, compute(net, wire, net.value))


@compiled
def tidy(net: Record, work: Record, added: int) -> None:
    """Restore the order of the wires, drop the dead ones and recompute the rest.

    `added` new gates sit just past the outputs.
    """
    total, end = net.size + added, net.size - net.outputs
    for wire in range(total):
        work.after[wire] &= wire < net.size
        work.readers[wire] = end <= wire < net.size
        work.place[wire] = wire
        work.table[wire] = net.table[wire]
        put(work.flipped, wire, get(net.value, wire))
        for k in range(3):
            work.operands[wire, k] = net.operands[wire, k]
    count = 0
    for late in range(2):
        for wire in range(net.inputs, total):
            work.order[count] = wire
            count += work.after[wire] == late
    for index in range(count - 1, -1, -1):
        wire = work.order[index]
        for k in range(3):
            work.readers[work.operands[wire, k]] |= work.readers[wire]
    size = net.inputs
    for index in range(count):
        wire = work.order[index]
        if work.readers[wire]:
            work.place[wire] = size
            net.table[size] = work.table[wire]
            for k in range(3):
                net.operands[size, k] = work.place[work.operands[wire, k]]
            stale = work.after[wire] and wire < end
            put(net.value, size, compute(net, size, net.value) if stale else get(work.flipped, wire))
            size += 1
    net.size = size
