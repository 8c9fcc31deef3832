"""Bytes from many places as one run, such as the tensors of a file."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

from .._runtime import Memory, Queue, View


def crossing(spans: Sequence[range], piece: range) -> Iterator[tuple[int, slice, slice]]:
    """Each of the rising spans that shares bytes with the piece: its index, and where they are in it and the piece."""
    for i in range(bisect_right(spans, piece.start, key=lambda span: span.stop), len(spans)):
        span = spans[i]
        if span.start >= piece.stop:
            return
        start, stop = max(span.start, piece.start), min(span.stop, piece.stop)
        if start < stop:
            yield i, slice(start - span.start, stop - span.start), slice(start - piece.start, stop - piece.start)


class Joined(View):
    """Memories of any devices, end to end or at these spans of `size` bytes. A write between spans is dropped."""

    def __init__(self, memories: Sequence[Memory], spans: Sequence[range] | None = None, size: int = 0) -> None:
        edges = accumulate((memory.size for memory in memories), initial=0)
        self.memories, self.spans = memories, spans or [range(start, stop) for start, stop in pairwise(edges)]
        super().__init__(0, size or sum(map(len, self.spans)))

    def _crossed(self) -> Iterator[tuple[Memory, slice]]:
        for i, in_memory, in_self in crossing(self.spans, range(self.address, self.address + self.size)):
            yield self.memories[i][in_memory], in_self

    def __getitem__(self, span: slice) -> Memory:
        part = super().__getitem__(span)
        assert isinstance(part, Joined)
        return next((first if first.size == part.size else part for first, _ in part._crossed()), part)

    @property
    def parts(self) -> Sequence[Memory]:
        """Those of the whole, even for a slice."""
        return [part for memory in self.memories if memory.size for part in memory.parts]

    def copy_to(self, queue: Queue, target: Memory) -> None:
        for memory, place in self._crossed():
            queue.copy(target[place], memory)

    def copy_from(self, queue: Queue, source: Memory) -> None:
        for memory, place in self._crossed():
            queue.copy(memory, source[place])
