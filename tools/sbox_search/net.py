"""The circuit under search, and the compiled operations on it that both kinds of move use.

Inversions are free here. Every gate has three operands, and a smaller one repeats some. The last four wires
are the outputs, which take one operand fewer than a gate does and which nothing may read. An output's value
is always its target, so an output that is yet to be built is just one whose gate is wrong.

To replace a gate, call care_set and fill_pool, write the new gates with set_gate, and call tidy.
"""

from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic

INPUTS, OUTPUTS = 6, 4
CAPACITY = 255
POOL = 64
NONE = 1 << 30
CANDIDATES = 8  # find_gate stops looking once it has this many to choose from

# Records reach compiled code as one pointer, so that a call costs no reference counting.
Record = Any
NET = np.dtype(
    [
        ("arity", "i8"),
        ("size", "i8"),  # wires, with the inputs and outputs
        ("target", "i8", OUTPUTS),
        ("value", "i8", CAPACITY),
        ("table", "u1", CAPACITY),
        ("operands", "u1", (CAPACITY, 3)),
    ],
    align=True,
)
WORK = np.dtype(
    [
        ("random", "i8"),
        ("flipped", "i8", CAPACITY),  # each wire's value when the chosen gate is inverted
        ("after", "u1", CAPACITY),  # whether a wire depends on the chosen gate
        ("live", "u1", CAPACITY),
        ("order", "u1", CAPACITY),
        ("place", "u1", CAPACITY),  # a wire's index in the pool, or its new number while sorting
        ("count", "i8"),  # the pool is the first `count` wires that the chosen gate may read
        ("wire", "u1", POOL),
        ("value", "i8", POOL),
        ("keeps", "i8", POOL),  # the otherwise dead gates that reading a pool member keeps alive
        ("column", "i8", 64),  # for each S-box input, the pool members that are 1 on it
        ("table", "u1", CAPACITY),
        ("operands", "u1", (CAPACITY, 3)),
    ],
    align=True,
)

compiled = njit(_nrt=False, error_model="numpy")


@intrinsic
def ones(_: Any, x: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def lowest(_: Any, x: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        zeros = builder.cttz(args[0], context.get_constant(types.boolean, False))
        return builder.and_(zeros, zeros.type(63))

    return types.int64(types.int64), emit


@intrinsic
def highest(_: Any, x: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        zeros = builder.ctlz(args[0], context.get_constant(types.boolean, False))
        return builder.and_(builder.not_(zeros), zeros.type(63))

    return types.int64(types.int64), emit


@compiled
def below(work: Record, limit: int) -> int:
    """A random number in range(limit), from the top half of Knuth's 64-bit congruential generator."""
    work.random = work.random * 6364136223846793005 + 1442695040888963407
    return (work.random >> 32 & 0xFFFFFFFF) * limit >> 32


@compiled
def select(mask: int, one: int, zero: int) -> int:
    return zero ^ (mask & (one ^ zero))


@compiled
def compute(net: Record, wire: int, values: Any) -> int:
    table = np.int64(net.table[wire])
    a, b, c = values[net.operands[wire, 0]], values[net.operands[wire, 1]], values[net.operands[wire, 2]]
    row0 = select(c, -(table >> 1 & 1), -(table & 1))
    row1 = select(c, -(table >> 3 & 1), -(table >> 2 & 1))
    row2 = select(c, -(table >> 5 & 1), -(table >> 4 & 1))
    row3 = select(c, -(table >> 7 & 1), -(table >> 6 & 1))
    return select(a, select(b, row3, row2), select(b, row1, row0))


@compiled
def care_set(net: Record, work: Record, gate: int) -> int:
    """The inputs on which inverting `gate` changes an output. Marks the wires that depend on it."""
    for wire in range(net.size):
        work.flipped[wire] = net.value[wire]
        work.after[wire] = 0
    work.flipped[gate] = ~net.value[gate]
    work.after[gate] = 1
    for wire in range(gate + 1, net.size):
        a, b, c = net.operands[wire, 0], net.operands[wire, 1], net.operands[wire, 2]
        if work.after[a] | work.after[b] | work.after[c]:
            work.after[wire] = 1
            work.flipped[wire] = compute(net, wire, work.flipped)
    care = 0
    for wire in range(net.size - OUTPUTS, net.size):
        care |= work.flipped[wire] ^ net.value[wire]
        work.after[wire] = 1
    return care


@compiled
def swap_blocks(rows: Any, width: int, mask: int) -> None:
    for start in range(0, 64, 2 * width):
        for row in range(start, start + width):
            change = ((rows[row] >> width) ^ rows[row + width]) & mask
            rows[row] ^= change << width
            rows[row + width] ^= change


@compiled
def fill_columns(work: Record) -> None:
    """Transpose the 64 x 64 bit matrix of the pool's values."""
    for member in range(POOL):
        work.column[member] = work.value[member]
    swap_blocks(work.column, 32, 0x00000000FFFFFFFF)
    swap_blocks(work.column, 16, 0x0000FFFF0000FFFF)
    swap_blocks(work.column, 8, 0x00FF00FF00FF00FF)
    swap_blocks(work.column, 4, 0x0F0F0F0F0F0F0F0F)
    swap_blocks(work.column, 2, 0x3333333333333333)
    swap_blocks(work.column, 1, 0x5555555555555555)


@compiled
def fill_pool(net: Record, work: Record, gate: int) -> int:
    """Collect the wires that `gate` may read, and return the number of gates that only it keeps alive."""
    for wire in range(net.size):
        work.live[wire] = work.after[wire] | (wire < INPUTS)
    for wire in range(net.size - 1, INPUTS - 1, -1):
        live = work.live[wire] & (wire != gate)
        for k in range(3):
            work.live[net.operands[wire, k]] |= live
    count = owned = 0
    for wire in range(net.size - OUTPUTS):
        if count == POOL:
            break
        keeps = 0
        if not work.live[wire]:
            owned += 1
            keeps = 1 << count
            for k in range(3):
                keeps |= work.keeps[work.place[net.operands[wire, k]]]
        work.place[wire] = count
        work.wire[count] = wire
        work.value[count] = net.value[wire]
        work.keeps[count] = keeps
        count += 1 - work.after[wire]
    work.count = count
    fill_columns(work)
    return owned


@compiled
def separators(work: Record, on: int, off: int) -> tuple[int, int]:
    """For two pairs of an input in `on` and one in `off`, the pool members that tell the pair apart."""
    anything = -np.int64((on == 0) | (off == 0))
    low = work.column[lowest(on)] ^ work.column[lowest(off)]
    high = work.column[highest(on)] ^ work.column[highest(off)]
    return low | anything, high | anything


@compiled
def next_member(members: int, start: int) -> int:
    """The first of `members` at or after `start`, wrapping round."""
    later = members & (-1 << start)
    return lowest(later if later else members)


@compiled
def fewer(x: int, y: int) -> int:
    return x if ones(x) <= ones(y) else y


@compiled
def branches(work: Record, on: int, off: int, split: int, allowed: int) -> int:
    """A small set of pool members, of which a gate that reads `split` must also read one."""
    w, x = separators(work, on & split, off & split)
    y, z = separators(work, on & ~split, off & ~split)
    return fewer(fewer(w & allowed, x & allowed), fewer(y & allowed, z & allowed))


@compiled
def splits(value: int, on: int, off: int) -> bool:
    """Whether `value` is enough to tell `on` from `off`."""
    wrong = (value & on) | (~value & off)
    return (on == 0) | (off == 0) | (wrong == 0) | (wrong == on | off)


@compiled
def find_gate(work: Record, on: int, off: int, arity: int, kept: int) -> tuple[int, int, int, int]:
    """The cost and operands of a cheap gate that is 1 on `on` and 0 on `off`; the cost is NONE if none is.

    The cost counts the gates kept alive, those in `kept` included. Operands suffice when they tell every
    input in `on` from every input in `off`, so this is a search for a hitting set.
    """
    best, found = NONE, (NONE, 0, 0, 0)
    rest = -1 if work.count == POOL else (1 << work.count) - 1
    firsts = branches(work, on, off, 0, rest) if arity == 3 else 1
    start, start2, left = below(work, work.count), below(work, work.count), CANDIDATES
    while firsts:
        a = next_member(firsts, start)
        firsts &= ~(1 << a)
        x = 0
        if arity == 3:
            x = work.value[a]
            rest &= ~(1 << a)
        others = rest
        seconds = branches(work, on, off, x, rest)
        while seconds:
            b = next_member(seconds, start2)
            seconds &= ~(1 << b)
            others &= ~(1 << b)
            y = work.value[b]
            cells = x & y, x & ~y, ~x & y, ~x & ~y
            thirds = others
            for cell in cells:
                low, high = separators(work, on & cell, off & cell)
                thirds &= low & high
            while thirds:
                c = lowest(thirds)
                thirds &= thirds - 1
                enough = True
                for cell in cells:
                    enough &= splits(work.value[c], on & cell, off & cell)
                if enough:
                    first = a if arity == 3 else b
                    cost = ones(kept | work.keeps[first] | work.keeps[b] | work.keeps[c])
                    score = 1024 * cost + below(work, 1024)
                    if score < best:
                        best, found = score, (cost, first, b, c)
                    left -= 1
            if left <= 0:
                return found
    return found


@compiled
def set_gate(net: Record, work: Record, wire: int, on: int, off: int, a: int, b: int, c: int) -> None:
    """Make `wire` a gate of wires a, b and c that is 1 on `on`, 0 on `off` and random where it is free."""
    table = below(work, 256)
    for row in range(8):
        cell = (net.value[a] ^ ((row >> 2) - 1)) & (net.value[b] ^ ((row >> 1 & 1) - 1))
        cell &= net.value[c] ^ ((row & 1) - 1)
        table = (table | ((cell & on != 0) << row)) & ~((cell & off != 0) << row)
    net.table[wire] = table
    net.operands[wire, 0], net.operands[wire, 1], net.operands[wire, 2] = a, b, c
    net.value[wire] = compute(net, wire, net.value)


@compiled
def tidy(net: Record, work: Record, added: int) -> None:
    """Restore the order of the wires, drop the dead ones and recompute the rest.

    `added` new gates sit just past the outputs.
    """
    total = net.size + added
    count = 0
    for wire in range(net.size, total):
        work.after[wire], work.flipped[wire] = 0, net.value[wire]
    for late in range(2):
        for wire in range(INPUTS, total):
            work.order[count] = wire
            count += work.after[wire] == late
    for wire in range(total):
        work.live[wire] = net.size - OUTPUTS <= wire < net.size
        work.place[wire] = wire
    for wire in range(INPUTS, total):
        work.table[wire] = net.table[wire]
        for k in range(3):
            work.operands[wire, k] = net.operands[wire, k]
    for index in range(count - 1, -1, -1):
        wire = work.order[index]
        for k in range(3):
            work.live[work.operands[wire, k]] |= work.live[wire]
    size = INPUTS
    for index in range(count):
        wire = work.order[index]
        if work.live[wire]:
            work.place[wire] = size
            net.table[size] = work.table[wire]
            for k in range(3):
                net.operands[size, k] = work.place[work.operands[wire, k]]
            net.value[size] = compute(net, size, net.value) if work.after[wire] else work.flipped[wire]
            size += 1
    net.size = size
    for output in range(OUTPUTS):
        net.value[size - OUTPUTS + output] = net.target[output]
