"""Kernels that keep one unit of a GPU busy and do nothing else, to measure how fast it can go."""

from __future__ import annotations

from collections.abc import Sequence

from .._ir.control import Variables, barrier, group_of, items, loop, thread, together
from .._ir.memory import Pointer, shared
from .._ir.program import Target, current
from .._ir.words import Value, Word, gate, word

CHAINS, UNROLL = 8, 16
STEPS = CHAINS * UNROLL
"""Operations in each turn of a kernel's loop, enough to hide the cost of the loop itself."""
_ROW = 32 * 4


def seeds(item: Value) -> list[Value]:
    return [(item + chain) * 0x9E3779B1 & 0xFFFFFFFF for chain in range(CHAINS)]


def stir(state: Sequence[Value]) -> list[Value]:
    """STEPS gates of the form a ^ (b & c), no two of which a compiler can merge."""
    x = list(state)
    for i in range(STEPS):
        x[i % CHAINS] = gate(0x78, x[i % CHAINS], x[(i + 1) % CHAINS], x[(i + 3) % CHAINS])
    return x


def next_row(row: Value) -> Value:
    return 5 * row + 1 & 255


def logic_operations(target: Target, /, turns: Word, out: Pointer) -> None:
    group_of(256)
    for item in items():
        state = Variables([word(seed) for seed in seeds(item.to(32))])
        for _ in loop(0, turns.to(32)):
            state.values = [word(x) for x in stir(state.values)]
        out.store(4 * item, word(sum(state.values)))


def table_lookups(target: Target, /, turns: Word, out: Pointer) -> None:
    """Each entry holds the address of the next, in the same bank, so a lookup needs no arithmetic."""
    group_of(1024)
    table, bank = shared(256 * _ROW, "public"), 4 * (thread() & 31)
    current().resident = True
    for i in together(256 * 32):
        table.store(4 * i, word(next_row(i >> 5) * _ROW + 4 * (i & 31)))
    barrier()
    for item in items():
        places = Variables([(item.to(32) + chain & 255) * _ROW + bank for chain in range(CHAINS)])
        for _ in loop(0, turns.to(32)):
            chased = places.values
            for _ in range(UNROLL):
                chased = [table.load(at) for at in chased]
            places.values = chased
        out.store(4 * item, word(sum(at >> 7 for at in places.values)))
