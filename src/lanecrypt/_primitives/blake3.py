"""The BLAKE3 compression function (BLAKE3 specification, section 2.2)."""

from __future__ import annotations

from collections.abc import Sequence

from .._ir.words import W32, Value
from .sha2 import SHA256

add, rotr = W32.add, W32.rotr

IV = SHA256.initial
BLOCK_SIZE, CHUNK_SIZE = 64, 1024
CHUNK_START, CHUNK_END, PARENT, ROOT, KEYED_HASH = 1, 2, 4, 8, 16

PERMUTATION = 2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8
COLUMNS = (0, 4, 8, 12), (1, 5, 9, 13), (2, 6, 10, 14), (3, 7, 11, 15)
DIAGONALS = (0, 5, 10, 15), (1, 6, 11, 12), (2, 7, 8, 13), (3, 4, 9, 14)


def mix(v: list[Value], quarters: Sequence[tuple[int, int, int, int]], m: Sequence[Value]) -> None:
    """Four applications of G. They advance together, so a CPU always has independent work at hand."""
    for half, (first, second) in enumerate(((16, 12), (8, 7))):
        for (a, b, _, d), word in zip(quarters, m[half::2], strict=True):
            v[a] = add(v[a], word, v[b])
            v[d] = rotr(v[d] ^ v[a], first)
        for _, b, c, d in quarters:
            v[c] = add(v[c], v[d])
            v[b] = rotr(v[b] ^ v[c], second)


def compress(
    chaining_value: Sequence[Value], block: Sequence[Value], counter: Sequence[Value], size: Value, flags: Value
) -> list[Value]:
    """The next chaining value. The counter comes as its low and high words."""
    v, m = [*chaining_value, *IV[:4], *counter, size, flags], list(block)
    for _ in range(7):
        mix(v, COLUMNS, m[:8])
        mix(v, DIAGONALS, m[8:])
        m = [m[i] for i in PERMUTATION]
    return [v[i] ^ v[i + 8] for i in range(8)]
