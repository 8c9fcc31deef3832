"""A random walk over correct circuits.

A step picks a gate, finds the inputs on which its value reaches an output (its care set), and re-expresses it
on those inputs alone as an existing wire, one gate or two gates. Gates that lose their last reader are
dropped. Most steps keep the size but change what the gate computes elsewhere, which opens new choices for
other gates.
"""

from bits import Table, compiled, get, inlined, some, spread
from net import ABSENT, Nets, Record, below, care_set, fill_pool, rows_met, set_gate, tidy
from operands import NONE, find_operands, mixed, quarter

GROW = 8  # percentage of steps that may take the circuit one gate above the smallest seen
FAR = 35  # percentage of guessed operands that come from anywhere in the pool
BAN = 70  # percentage of steps that must do without one of the gate's present operands
TRIES = 4  # guesses at a two-gate replacement in one step
SHUFFLES = 8  # ways to share one set of leaves between the two gates


@compiled
def bypass(net: Record, work: Record, gate: int, on: Table, off: Table) -> bool:
    """Point the readers of `gate` at another wire, if one will do."""
    care = on | off
    for member in range(work.count):
        wrong = (get(work.value, member) ^ on) & care
        if not some(wrong) or not some(wrong ^ care):
            for wire in range(gate + 1, net.size):
                for k in range(3):
                    if net.operands[wire, k] == gate:
                        net.operands[wire, k] = work.wire[member]
                        if some(wrong):
                            table, mask, shift = net.table[wire], (0x0F, 0x33, 0x55)[k], 4 >> k
                            net.table[wire] = (table & mask) << shift | (table >> shift & mask)
            return True
    return False


@inlined
def nearby(net: Record, work: Record, gate: int) -> int:
    """A random pool member, most often one that is one or two levels below `gate`."""
    wire = net.operands[gate, below(work, 3)]
    if wire >= net.inputs and below(work, 2):
        wire = net.operands[wire, below(work, 3)]
    if below(work, 100) < FAR or work.place[wire] == ABSENT:
        return below(work, work.count)
    return work.place[wire]


@compiled
def split(net: Record, work: Record, gate: int, on: Table, off: Table, count: int, arity: int) -> bool:
    """Try to rebuild `gate` from the last few of `count` leaves and a new gate of the first few."""
    a, b = work.leaves[count - 1], work.leaves[count - arity + 1]
    c, d, e = work.leaves[0], work.leaves[1], work.leaves[min(net.arity, count - 1) - 1]
    x, y = get(net.value, a), get(net.value, b)
    p, q, r = get(net.value, c), get(net.value, d), get(net.value, e)
    # On each cell of a and b that they do not settle, the new gate is the function or its inverse.
    care = mixed(on, off, x, y)
    first = below(work, 8)
    for attempt in range(8 if some(care) else 0):
        invert = spread(0)
        for row in range(3):
            invert |= quarter(row, x, y) & spread(-((first ^ attempt) >> row & 1))
        inner_on, inner_off = care & (on ^ invert), care & (off ^ invert)
        if not rows_met(inner_on, p, q, r) & rows_met(inner_off, p, q, r):
            set_gate(net, work, net.size, inner_on, inner_off, c, d, e)
            set_gate(net, work, gate, on, off, a, b, net.size)
            return True
    return False


@compiled
def use_two_gates(
    net: Record, work: Record, gate: int, on: Table, off: Table, arity: int, allowed: int, most: int
) -> bool:
    """Try to rebuild `gate` with one new gate below it, from guessed leaves and as many more as a gate reads."""
    a = nearby(net, work, gate)
    b = nearby(net, work, gate) if arity == 3 else a
    if not allowed >> a & allowed >> b & 1:
        return False
    c, d, e = find_operands(work, on, off, net.arity, allowed & ~(1 << a | 1 << b), (a, b), most)
    if c == NONE:
        return False
    count = seen = 0
    for member in (a, b, c, d, e):
        work.leaves[count] = work.wire[member]
        count += ~seen >> member & 1
        seen |= 1 << member
    for _ in range(SHUFFLES if count > 2 else 0):
        for k in range(count):
            other = below(work, k + 1)
            work.leaves[k], work.leaves[other] = work.leaves[other], work.leaves[k]
        if split(net, work, gate, on, off, count, arity):
            return True
    return False


@compiled
def step(net: Record, work: Record, grow: bool) -> bool:
    """Try to re-express a random gate, and return whether that was done."""
    end = net.size - net.outputs
    gate = net.inputs + below(work, (net.size if net.output_arity > 1 else end) - net.inputs)
    arity = net.arity if gate < end else net.output_arity
    care = care_set(net, work, gate)
    on, off = care & get(net.value, gate), care & ~get(net.value, gate)
    owned = fill_pool(net, work, gate)
    if gate < end and bypass(net, work, gate, on, off):
        tidy(net, work, 0)
        return True
    allowed = -1
    if below(work, 100) < BAN:
        allowed = ~(1 << (work.place[net.operands[gate, below(work, 3)]] & 63))
    if owned + grow and below(work, 4):
        for _ in range(TRIES):
            if use_two_gates(net, work, gate, on, off, arity, allowed, owned + grow - 1):
                tidy(net, work, 1)
                return True
    a, b, c = find_operands(work, on, off, arity, allowed, (-1, -1), owned)
    if a == NONE:
        return False
    set_gate(net, work, gate, on, off, work.wire[a], work.wire[b], work.wire[c])
    tidy(net, work, 0)
    return True


@compiled
def walk(nets: Nets, work: Record, steps: int) -> None:
    """Walk from nets[0] and leave there the last of the smallest circuits seen. nets[1] is scratch."""
    nets[1] = nets[0]
    best, net = nets[0], nets[1]
    for _ in range(steps):
        if net.size == net.inputs + net.outputs:
            break
        if step(net, work, net.size == best.size and below(work, 100) < GROW) and net.size <= best.size:
            nets[0] = net
