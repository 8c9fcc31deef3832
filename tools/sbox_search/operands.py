"""The search for a gate's operands among the pool.

Operands suffice when they tell every input in `on` from every input in `off`, so they are a hitting set. The search
hits a sample of 64 such pairs, which takes a few word operations for each choice, and checks what passes in full.
"""

import numpy as np
from bits import WORDS, Table, compiled, get, inlined, lowest, next_bit, ones, put, some, spread, transpose
from net import Record, below, rows_met

NONE = 1 << 30
CANDIDATES = 8  # find_operands stops looking once it has this many to choose from


@inlined
def quarter(row: int, x: Table, y: Table) -> Table:
    """One of the four cells into which x and y cut the inputs."""
    return (x ^ spread(-(row >> 1))) & (y ^ spread(-(row & 1)))


@inlined
def mixed(on: Table, off: Table, x: Table, y: Table) -> Table:
    """The inputs of `on` and `off` that lie in a cell with some of each."""
    cells = spread(0)
    for row in range(4):
        cell = quarter(row, x, y)
        cells |= cell & spread(-np.int64(some(cell & on) & some(cell & off)))
    return cells & (on | off)


@inlined
def sample_pairs(work: Record, on: Table, off: Table, x: Table, y: Table, allowed: int) -> None:
    """Draw pairs of an input in `on` and one in `off` that neither x nor y tells apart."""
    count = 0
    for row in range(4):
        cell = quarter(row, x, y)
        if some(cell & on) and some(cell & off):
            put(work.cells, 0, cell & on)
            put(work.cells, 1, cell & off)
            other = below(work, WORDS)
            for word in range(WORDS):
                if work.cells[0, word]:
                    other = (other + 1) % WORDS
                    while not work.cells[1, other]:
                        other = (other + 1) % WORDS
                    work.sources[count, 0], work.sources[count, 1] = word, work.cells[0, word]
                    work.sources[count, 2], work.sources[count, 3] = other, work.cells[1, other]
                    count += 1
    source = 0
    for pair in range(64):
        starts = below(work, 64 * 64)
        one = work.column[next_bit(work.sources[source, 1], starts & 63), work.sources[source, 0]]
        zero = work.column[next_bit(work.sources[source, 3], starts >> 6), work.sources[source, 2]]
        work.separators[pair] = (one ^ zero if count else -1) & allowed
        put(work.separates, pair, spread(work.separators[pair]))
        source = source + 1 if source + 1 < count else 0
    transpose(work.separates)


@inlined
def branches(work: Record, pairs: int, allowed: int) -> int:
    """The separators of whichever of `pairs` has fewest. A hitting set holds one of them."""
    fewest, count = allowed, 65
    while pairs:
        members = work.separators[lowest(pairs)] & allowed
        pairs &= pairs - 1
        if ones(members) < count:
            fewest, count = members, ones(members)
    return fewest


@inlined
def suffice(on: Table, off: Table, x: Table, y: Table, a: Table, b: Table, c: Table) -> bool:
    """Whether the five tell every input in `on` from every input in `off`."""
    for row in range(4):
        cell = quarter(row, x, y)
        if some(cell & on) and rows_met(cell & on, a, b, c) & rows_met(cell & off, a, b, c):
            return False
    return True


@compiled
def find_operands(
    work: Record, on: Table, off: Table, arity: int, allowed: int, given: tuple[int, int], most: int
) -> tuple[int, int, int]:
    """Cheap operands among `allowed` that tell `on` from `off`, with the help of two `given` members (or -1).

    Together they keep at most `most` gates alive. The first is NONE if the search finds none.
    """
    x = y = spread(0)
    kept = 0
    if given[0] >= 0:
        x, y = get(work.value, given[0]), get(work.value, given[1])
        kept = work.keeps[given[0]] | work.keeps[given[1]]
    allowed &= -1 if work.count == 64 else (1 << work.count) - 1
    sample_pairs(work, on, off, x, y, allowed)
    best, found, left = NONE, (NONE, 0, 0), CANDIDATES
    firsts = branches(work, -1, allowed) if arity == 3 else 1
    start, start2 = below(work, work.count), below(work, work.count)
    while firsts and left > 0:
        a = next_bit(firsts, start)
        firsts &= ~(1 << a)
        pairs = ~work.separates[a, 0] if arity == 3 else -1
        others = allowed
        seconds = branches(work, pairs, allowed) if pairs else 1 << a
        while seconds and left > 0:
            b = next_bit(seconds, start2)
            seconds &= ~(1 << b)
            first = a if arity == 3 else b
            thirds, rest = others, pairs & ~work.separates[b, 0]
            others &= ~(1 << b)
            if not rest:  # Two seem enough, but any third may change what the gate does outside its care set.
                thirds = 1 << b | 1 << next_bit(allowed, below(work, work.count))
            for _ in range(8):  # a fixed count, which spares a mispredicted branch
                thirds &= work.separators[lowest(rest)]
                rest &= rest - 1
            while thirds:
                c = np.int64(lowest(thirds))
                thirds &= thirds - 1
                cost = ones(kept | work.keeps[first] | work.keeps[b] | work.keeps[c])
                if rest & ~work.separates[c, 0] or cost > most:
                    continue
                if suffice(on, off, x, y, get(work.value, first), get(work.value, b), get(work.value, c)):
                    price = work.price[first] + work.price[b] + work.price[c] * (c != b)
                    score = 1024 * cost + price + below(work, 1024)
                    if score < best:
                        best, found = score, (first, b, c)
                    left -= 1
        if arity == 3:
            allowed &= ~(1 << a)
    return found
