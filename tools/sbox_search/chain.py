"""Beam search for a short chain of gates that computes one more function from the wires at hand.

The chain is found from its top down. Each gate reads the next gate of the chain and one or two existing
wires, which cut the inputs into cells. A cell on which the wanted function is constant is settled by this
gate. On every other cell the next gate must supply the function or its inverse, a choice made per cell.
What remains is a pair of sets (on, off), and the chain ends when one gate can tell them apart.

A two-input gate has room for one wire beside the chain, so that wire may also be a new gate.

This is for S-boxes of six inputs, so it reads only the first word of a truth table.
"""

from math import comb, log2
from typing import Any

import numpy as np
from bits import compiled, ones, spread
from net import POOL, Record, below, care_set, fill_pool, set_gate, tidy
from operands import NONE, find_operands

# What is left to compute below a gate that reads pool members a and b, or the new gate `side` made of them.
LINK = np.dtype(
    [("on", "i8"), ("off", "i8"), ("side", "i8"), ("score", "i4"), ("parent", "u2"), ("a", "u1"), ("b", "u1")]
)


def scores() -> Any:
    """How hard `on` and `off` are to tell apart, by their sizes: a blend of their entropy and their total."""
    sizes = range(65)
    return np.array([[700 * log2(comb(i + j, i)) + 300 * (i + j) for j in sizes] for i in sizes], "i4")


@compiled
def offer(work: Record, beam: Any, score: int, on: int, off: int, parent: int, a: int, b: int, side: int) -> None:
    """Keep a link if it beats the one in its slot. Hashing to a slot drops duplicates and needs no sort."""
    digest = (min(on, off) * 0x2545F4914F6CDD1D + (on | off)) * (work.random | 1)
    digest = (digest ^ (digest >> 32)) * 0x2545F4914F6CDD1D
    slot = beam[(digest >> 32 & 0xFFFFFFFF) * len(beam) >> 32]
    if score < slot.score:
        slot.score, slot.on, slot.off = score, on, off
        slot.parent, slot.a, slot.b, slot.side = parent, a, b, side


@compiled
def mixed(cell: int, on: int, off: int) -> int:
    return cell if (cell & on != 0) & (cell & off != 0) else 0


@compiled
def extend_by_pair(work: Record, link: Record, parent: int, beam: Any, cutoff: int, score_of: Any) -> None:
    """Offer every three-input gate that reads two pool members."""
    on, off = link.on, link.off
    for a in range(work.count):
        for b in range(a):
            x, y = work.value[a, 0], work.value[b, 0]
            p, q = mixed(x & y, on, off), mixed(x & ~y, on, off)
            r, s = mixed(~x & y, on, off), mixed(~x & ~y, on, off)
            care = (p | q | r | s) & (on | off)
            total, least = ones(care), 0
            for cell in (p, q, r, s):
                least += min(ones(cell & on), ones(cell & off))
            if score_of[least, total - least] >= cutoff:
                continue
            for signs in range(8):
                rest = care & (on ^ (q & -(signs & 1)) ^ (r & -(signs >> 1 & 1)) ^ (s & -(signs >> 2)))
                score = score_of[ones(rest), total - ones(rest)]
                if score < cutoff:
                    offer(work, beam, score, rest, care ^ rest, parent, a, b, 0)


@compiled
def extend_by_side(work: Record, link: Record, parent: int, beam: Any, cutoff: int, score_of: Any, new: bool) -> None:
    """Offer every two-input gate that reads a pool member or, if `new`, a new gate of two pool members."""
    on, off = link.on, link.off
    for a in range(work.count):
        for b in range(0 if new else a, a if new else a + 1):
            x, y = work.value[a, 0], work.value[b, 0]
            for side in (x & y, x & ~y, ~x & y, ~x & ~y, x ^ y):
                care = (mixed(side, on, off) | mixed(~side, on, off)) & (on | off)
                rest = care & (on ^ side)
                score = score_of[ones(rest), ones(care ^ rest)]
                if score < cutoff and side:
                    offer(work, beam, score, rest, care ^ rest, parent, a, b, side if new else 0)
                if not new:  # x & y is the member itself
                    break


@compiled
def worst(beam: Any) -> int:
    score = 0
    for link in beam:
        score = max(score, link.score)
    return score


@compiled
def attach(
    net: Record, work: Record, gate: int, beams: Any, level: int, index: int, operands: Any, merge: bool
) -> None:
    """Add the gates that lead from beams[level, index], which a gate of `operands` ends, up to `gate`."""
    a, b, c = operands
    a, b, inner = np.int64(work.wire[a]), np.int64(work.wire[b]), np.int64(work.wire[c])
    end = net.size
    while level >= 0:
        link = beams[level, index]
        if merge and level == 0:
            break
        set_gate(net, work, end, spread(link.on), spread(link.off), a, b, inner)
        a, b, inner, index = np.int64(work.wire[link.a]), np.int64(work.wire[link.b]), end, link.parent
        end, level = end + 1, level - 1
        if link.side:
            set_gate(net, work, end, spread(link.side), spread(~link.side), a, a, b)
            a = b = end
            end, level = end + 1, level - 1
    if not merge:
        a = b = inner
    set_gate(net, work, gate, spread(beams[0, 0].on), spread(beams[0, 0].off), a, b, inner)
    tidy(net, work, end - net.size)


@compiled
def build(net: Record, work: Record, output: int, on: int, off: int, most: int, beams: Any, score_of: Any) -> bool:
    """Make `output` 1 on `on` and 0 on `off` with at most `most` new gates, if the search finds a way.

    beams[k] holds the best links found below k gates. The gates that `output` reads now may be reused.
    """
    gate = net.size - net.outputs + output
    care_set(net, work, gate)
    fill_pool(net, work, gate)
    # A partial function is a stepping stone that the output will read, so it needs a gate of its own.
    merge = net.arity == 3 and on == ~off
    levels = min(len(beams), most + merge)
    for level in range(levels):
        for link in beams[level]:
            link.score = NONE
    root = beams[0, 0]
    root.on, root.off, root.side, root.score = on, off, 0, 0
    for level in range(levels):
        arity = 2 if merge and level == 0 else net.arity
        for index, link in enumerate(beams[level]):
            if link.score != NONE:
                a, b, c = find_operands(work, spread(link.on), spread(link.off), arity, -1, (-1, -1), POOL)
                if a != NONE:
                    attach(net, work, gate, beams, level, index, (a, b, c), merge)
                    return True
        below(work, 1)  # a new hash function for `offer`
        for gates in range(1, min(3 if net.arity == 2 else 2, levels - level)):
            beam, cutoff = beams[level + gates], NONE
            for index, link in enumerate(beams[level]):
                if index & (index - 1) == 0:
                    cutoff = worst(beam)
                if link.score != NONE and arity == 3:
                    extend_by_pair(work, link, index, beam, cutoff, score_of)
                elif link.score != NONE:
                    extend_by_side(work, link, index, beam, cutoff, score_of, gates == 2)
    return False


@compiled
def erase(net: Record, work: Record, output: int) -> None:
    """Drop the gates that only `output` needs."""
    wire = net.size - net.outputs + output
    care_set(net, work, wire)
    for k in range(3):
        net.operands[wire, k] = 0
    tidy(net, work, 0)
