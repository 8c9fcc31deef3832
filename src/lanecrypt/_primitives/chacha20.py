"""The ChaCha20 block function (RFC 8439, section 2.3)."""

from __future__ import annotations

import struct
from collections.abc import Sequence

from .._ir.words import W32, Value

add, rotl = W32.add, W32.rotl

BLOCK_SIZE, DOUBLE_ROUNDS = 64, 10
CONSTANTS = struct.unpack("<4I", b"expand 32-byte k")

COLUMNS = (0, 4, 8, 12), (1, 5, 9, 13), (2, 6, 10, 14), (3, 7, 11, 15)
DIAGONALS = (0, 5, 10, 15), (1, 6, 11, 12), (2, 7, 8, 13), (3, 4, 9, 14)


def initial(key: Sequence[Value], counter: Value, nonce: Sequence[Value]) -> list[Value]:
    return [*CONSTANTS, *key, counter, *nonce]


def double_round(state: Sequence[Value]) -> list[Value]:
    """Four quarter rounds advance together, so a CPU always has independent work at hand."""
    x = list(state)
    for quarters in COLUMNS, DIAGONALS:
        for first, second in (16, 12), (8, 7):
            for a, b, _, d in quarters:
                x[a] = add(x[a], x[b])
                x[d] = rotl(x[d] ^ x[a], first)
            for _, b, c, d in quarters:
                x[c] = add(x[c], x[d])
                x[b] = rotl(x[b] ^ x[c], second)
    return x


def block(state: Sequence[Value]) -> list[Value]:
    """Sixteen words of keystream."""
    x = state
    for _ in range(DOUBLE_ROUNDS):
        x = double_round(x)
    return [*map(add, x, state)]
