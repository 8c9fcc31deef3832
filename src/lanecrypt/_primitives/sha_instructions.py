"""SHA-256 compression on the SHA instructions of x86 and Arm. For SHA-1, vector lanes are faster.

A word here holds four consecutive words of a message. Several messages may lie side by side in it, and
their instructions then interleave, which hides the latency of each.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from .._ir.program import Target
from .._ir.words import Word, constant, intrinsic, join, weave
from .merkle_damgard import Hash
from .sha2 import SHA224, SHA256, SMALL

Compress = Callable[[Sequence[Word], Sequence[Word]], list[Word]]


def instructions_for(algorithm: Hash, target: Target) -> Compress | None:
    if algorithm not in (SHA224, SHA256):
        return None
    return _x86_sha256 if "sha" in target.features else _arm_sha256 if "sha2" in target.features else None


def _each(name: str, *args: Word) -> Word:
    """One instruction for each message."""
    return join([intrinsic(name, *[x[i : i + 4] for x in args]) for i in range(0, args[0].lanes, 4)])


def _plus_k(w: Word, quad: int) -> Word:
    return w + constant(SMALL.k[4 * quad : 4 * quad + 4]).repeat(w.lanes // 4)


def _x86_sha256(state: Sequence[Word], block: Sequence[Word]) -> list[Word]:
    abef, cdgh = weave(state[0], state[1], (5, 4, 1, 0)), weave(state[0], state[1], (7, 6, 3, 2))
    w = list(block)
    for t in range(16):
        if t >= 4:
            partial = _each("x86.sha256msg1", w[t - 4], w[t - 3]) + weave(w[t - 2], w[t - 1], (1, 2, 3, 4))
            w.append(_each("x86.sha256msg2", partial, w[t - 1]))
        wk = _plus_k(w[t], t)
        cdgh = _each("x86.sha256rnds2", cdgh, abef, wk)
        abef = _each("x86.sha256rnds2", abef, cdgh, wk.rearrange((2, 3, 2, 3)))
    return [state[0] + weave(abef, cdgh, (3, 2, 7, 6)), state[1] + weave(abef, cdgh, (1, 0, 5, 4))]


def _arm_sha256(state: Sequence[Word], block: Sequence[Word]) -> list[Word]:
    abcd, efgh = state
    w = list(block)
    for t in range(16):
        if t >= 4:
            partial = _each("aarch64.crypto.sha256su0", w[t - 4], w[t - 3])
            w.append(_each("aarch64.crypto.sha256su1", partial, w[t - 2], w[t - 1]))
        wk = _plus_k(w[t], t)
        abcd, efgh = (_each("aarch64.crypto.sha256h", abcd, efgh, wk), _each("aarch64.crypto.sha256h2", efgh, abcd, wk))
    return [state[0] + abcd, state[1] + efgh]
