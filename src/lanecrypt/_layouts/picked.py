"""A slice of an array whose bytes pass by in pieces, as a file's do."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from .._runtime import Memory, Queue, View
from .strided import Axes, Strided, merged

_LEAST_SKIP = 128 << 10
"""Starting another piece costs as much as reading through a gap of this size."""


class Picked(View):
    """A sink that keeps, in `target`, only the bytes that rising axes reach. It spans from the first to the last."""

    def __init__(self, target: Memory, axes: Axes) -> None:
        self.target, self.axes = target, axes
        super().__init__(0, _reach(axes), target.owner, target.device, target.stream)

    @property
    def parts(self) -> Sequence[Memory]:
        return self.target.parts

    def copy_from(self, queue: Queue, source: Memory) -> None:
        start, stop = self._kept_before(self.address), self._kept_before(self.address + self.size)
        first = Memory(source.address - self.address, 1, source.owner, source.device, queue.stream)
        extents, strides = zip(*self.axes, strict=True)
        queue.copy(self.target[start:stop], Strided(first, extents, strides, 1)[start:stop])

    def _kept_before(self, at: int) -> int:
        count, inner = 0, self.target.size
        for extent, stride in self.axes:
            index, at = divmod(at, stride)
            if index >= extent:
                return count + inner
            inner //= extent
            count += index * inner
        return count


def picked(
    target: Memory, start: int, strides: Sequence[int], box: Sequence[range]
) -> tuple[range, Memory, list[range]]:
    """For the box of an array of bytes at `start`: its span, a sink for that span, and the parts that are needed."""
    start += sum(each.start * stride for each, stride in zip(box, strides, strict=True))
    axes = merged([*((len(each), each.step * stride) for each, stride in zip(box, strides, strict=True)), (1, 1)])
    assert math.prod(extent for extent, _ in axes) == target.size
    sink = Picked(target, axes) if axes[1:] else target
    return range(start, start + sink.size), sink, [*_needed(start, axes)]


def _reach(axes: Axes) -> int:
    return sum((extent - 1) * stride for extent, stride in axes) + 1


def _needed(start: int, axes: Axes) -> Iterator[range]:
    if all(stride - _reach(axes[i + 1 :]) < _LEAST_SKIP for i, (_, stride) in enumerate(axes)):
        yield range(start, start + _reach(axes))
        return
    (extent, stride), *inner = axes
    for index in range(extent):
        yield from _needed(start + index * stride, inner)
