"""Tensors that lie along one run of bytes, and the pieces in which that run is worked through."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise

from .._runtime import Queue
from .._runtime.threads import thread_count
from .cobblestone import CHUNK_SIZE
from .sealing import PIECE_CHUNKS

_CHUNKS_PER_THREAD = 128
"""On a CPU, few enough that each step finds the last one's result in a cache."""


def piece_size(queue: Queue) -> int:
    """Whole Cobblestone chunks, which can be staged at once even with their tags."""
    most = PIECE_CHUNKS if queue.device.space else _CHUNKS_PER_THREAD * thread_count()
    return CHUNK_SIZE * min(most, PIECE_CHUNKS)


def end_to_end(sizes: Iterable[int]) -> list[range]:
    return [range(start, stop) for start, stop in pairwise(accumulate(sizes, initial=0))]


def shifted(span: range, offset: int) -> range:
    return range(span.start + offset, span.stop + offset)


def cut(span: range, size: int) -> Iterator[range]:
    return (range(at, min(at + size, span.stop)) for at in span[::size])


def crossing(spans: Sequence[range], piece: range) -> Iterator[tuple[int, slice, slice]]:
    """Each of the rising spans that shares bytes with the piece: its index, and where they are in it and the piece."""
    for i in range(bisect_right(spans, piece.start, key=lambda span: span.stop), len(spans)):
        span = spans[i]
        if span.start >= piece.stop:
            return
        start, stop = max(span.start, piece.start), min(span.stop, piece.stop)
        if start < stop:
            yield i, slice(start - span.start, stop - span.start), slice(start - piece.start, stop - piece.start)
