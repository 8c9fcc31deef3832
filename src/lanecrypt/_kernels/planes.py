"""From words to bit planes and back, for the bitsliced ciphers."""

from __future__ import annotations

from collections.abc import Sequence

from .._ir.program import current
from .._ir.words import Value, Word, gate, has_gates, pick_bytes, word

_BYTE_SWAPS = {16: (0x5410, 0x7632), 8: (0x6240, 0x7351)}


def transpose_bits(words: Sequence[Word]) -> list[Word]:
    """Transpose each square of n x n bits in n words, by swapping ever smaller corners."""
    rows = list(words)
    for step in (step for step in (16, 8, 4, 2, 1) if step < len(rows)):
        for i in (i for i in range(len(rows)) if not i & step):
            rows[i], rows[i + step] = map(word, _swap(rows[i], rows[i + step], step))
    return rows


def _swap(a: Word, b: Word, step: int) -> list[Value]:
    low = 0xFFFFFFFF // ((1 << step) + 1)
    if "ptx" in current().target.features and step in _BYTE_SWAPS:
        return [pick_bytes(a, b, selector) for selector in _BYTE_SWAPS[step]]
    if has_gates(a):
        return [gate(0xE4, a, b << step, low), gate(0xE4, a >> step, b, low)]
    difference = (a >> step ^ b) & low
    return [a ^ difference << step, b ^ difference]
