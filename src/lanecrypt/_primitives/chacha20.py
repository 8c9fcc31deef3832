"""The ChaCha20 block function (RFC 8439, sections 2.1 to 2.3)."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence

from .._ir.words import W32, Value

add, rotl = W32.add, W32.rotl
State = Sequence[Value]

BLOCK_SIZE, DOUBLE_ROUNDS, COUNTER = 64, 10, 12
CONSTANTS = struct.unpack("<4I", b"expand 32-byte k")

COLUMNS = (0, 4, 8, 12), (1, 5, 9, 13), (2, 6, 10, 14), (3, 7, 11, 15)
DIAGONALS = (0, 5, 10, 15), (1, 6, 11, 12), (2, 7, 8, 13), (3, 4, 9, 14)


def initial(key: Sequence[Value], counter: Value, nonce: Sequence[Value]) -> State:
    return [*CONSTANTS, *key, counter, *nonce]


def quarter_rounds(state: State, quarters: Sequence[tuple[int, int, int, int]]) -> State:
    x = list(state)
    for a, b, c, d in quarters:
        for first, second in (16, 12), (8, 7):
            x[a] = add(x[a], x[b])
            x[d] = rotl(x[d] ^ x[a], first)
            x[c] = add(x[c], x[d])
            x[b] = rotl(x[b] ^ x[c], second)
    return x


def double_rounds(state: State, count: int) -> State:
    return quarter_rounds(state, (COLUMNS + DIAGONALS) * count)


def head_start(state: State) -> State:
    """Three of the first four quarter rounds do not see the counter, so all of a message's blocks share them."""
    return quarter_rounds(state, COLUMNS[1:])


def block(state: State, started: State, counter: Value, rounds: Callable[[State, int], State] = double_rounds) -> State:
    """Sixteen words of keystream, from a state and its `head_start`, with this counter in both."""
    state, x = ([*each[:COUNTER], counter, *each[COUNTER + 1 :]] for each in (state, started))
    return [*map(add, rounds(quarter_rounds(x, COLUMNS[:1] + DIAGONALS), DOUBLE_ROUNDS - 1), state)]
