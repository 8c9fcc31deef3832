"""A random walk over correct circuits.

A step picks a gate, finds the inputs on which its value reaches an output (its care set), and re-expresses it
on those inputs alone as an existing wire, one gate or two gates. Gates that lose their last reader are
dropped. Most steps keep the size but change what the gate computes elsewhere, which opens new choices for
other gates.
"""

from typing import Any

import numpy as np
from net import (
    INPUTS,
    NONE,
    OUTPUTS,
    Record,
    below,
    care_set,
    compiled,
    fill_pool,
    find_gate,
    ones,
    select,
    set_gate,
    tidy,
)

GROW = 10  # percentage of steps that may take the circuit one gate above the smallest seen
FAR = 30  # percentage of guessed operands that come from anywhere in the pool
TRIES = 4  # guesses at a two-gate replacement in one step


@compiled
def bypass(net: Record, work: Record, gate: int, on: int, off: int) -> bool:
    """Point the readers of `gate` at another wire, if one will do."""
    care = on | off
    for member in range(work.count):
        wrong = (work.value[member] ^ on) & care
        if wrong == 0 or wrong == care:
            for wire in range(gate + 1, net.size):
                for k in range(3):
                    if net.operands[wire, k] == gate:
                        net.operands[wire, k] = work.wire[member]
                        if wrong:
                            table, mask, shift = net.table[wire], (0x0F, 0x33, 0x55)[k], 4 >> k
                            net.table[wire] = (table & mask) << shift | (table >> shift & mask)
            return True
    return False


@compiled
def nearby(net: Record, work: Record, gate: int) -> int:
    """A random pool member, most often one that is one or two levels below `gate`."""
    if below(work, 100) < FAR:
        return below(work, work.count)
    wire = net.operands[gate, below(work, 3)]
    if wire >= INPUTS and below(work, 2):
        wire = net.operands[wire, below(work, 3)]
    return work.place[wire] if work.place[wire] < work.count else 0


@compiled
def use_two_gates(net: Record, work: Record, gate: int, on: int, off: int, arity: int, budget: int) -> bool:
    """Try to rebuild `gate` from guessed operands and one new gate, keeping at most `budget` gates alive."""
    a = b = nearby(net, work, gate)
    if arity == 3 and gate < net.size - OUTPUTS:
        b = nearby(net, work, gate)
    kept = work.keeps[a] | work.keeps[b]
    if ones(kept) >= budget:
        return False
    x, y = work.value[a], work.value[b]
    inner_on = inner_off = 0
    for cell in (x & y, x & ~y, ~x & y, ~x & ~y):
        mixed = cell & -np.int64((on & cell != 0) & (off & cell != 0))
        invert = -below(work, 2)
        inner_on |= mixed & select(invert, off, on)
        inner_off |= mixed & select(invert, on, off)
    if not inner_on:
        return False
    cost, c, d, e = find_gate(work, inner_on, inner_off, arity, kept)
    if cost >= budget:
        return False
    set_gate(net, work, net.size, inner_on, inner_off, work.wire[c], work.wire[d], work.wire[e])
    set_gate(net, work, gate, on, off, work.wire[a], work.wire[b], net.size)
    return True


@compiled
def step(net: Record, work: Record, grow: bool) -> None:
    arity = net.arity
    gate = INPUTS + below(work, net.size - INPUTS - (OUTPUTS if arity == 2 else 0))
    is_output = gate >= net.size - OUTPUTS
    care = care_set(net, work, gate)
    on, off = care & net.value[gate], care & ~net.value[gate]
    budget = fill_pool(net, work, gate) + grow
    if not is_output and bypass(net, work, gate, on, off):
        tidy(net, work, 0)
        return
    if budget and below(work, 4):
        for _ in range(TRIES):
            if use_two_gates(net, work, gate, on, off, arity, budget):
                tidy(net, work, 1)
                return
    cost, a, b, c = find_gate(work, on, off, 2 if is_output else arity, 0)
    if cost != NONE:
        set_gate(net, work, gate, on, off, work.wire[a], work.wire[b], work.wire[c])
        tidy(net, work, 0)


@compiled
def walk(nets: Any, work: Record, steps: int) -> None:
    """Walk from nets[0] and leave there the last of the smallest circuits seen. nets[1] is scratch."""
    nets[1] = nets[0]
    best, net = nets[0], nets[1]
    for _ in range(steps):
        if net.size == INPUTS + OUTPUTS:
            break
        step(net, work, net.size == best.size and below(work, 100) < GROW)
        if net.size <= best.size:
            nets[0] = net
