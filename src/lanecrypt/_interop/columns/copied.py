"""Columns that have no UTF-8 to point at, and so are copied, a batch at a time."""

from __future__ import annotations

from operator import length_hint
from typing import Any

from numpy.typing import NDArray

from ..._layouts.rows import Rows
from ..._runtime import Queue
from .sources import ListSource

MOST_CHARACTERS = 8 << 20
_LEAST_WEIGHT = 64
_MOST_SKIPPED = 30


def cuts_by_size(items: NDArray[Any]) -> list[int]:
    """Batches of about MOST_CHARACTERS. A long column is sampled, since measuring costs more than hashing."""
    step, cuts, weight = 1 + min(len(items) >> 16, _MOST_SKIPPED), [0], 0
    for at, size in zip(range(0, len(items), step), map(length_hint, items[::step]), strict=True):
        if weight >= MOST_CHARACTERS:
            cuts.append(at)
            weight = 0
        weight += step * (size + _LEAST_WEIGHT)
    return [*cuts, len(items)]


def item_by_item(queue: Queue, items: list[object], role: str, first: int) -> Rows:
    """The slow way, which takes any mixture and names a bad item."""
    return ListSource(items, role, first).batch(queue, 0, len(items))
