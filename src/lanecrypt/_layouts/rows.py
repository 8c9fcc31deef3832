"""Rows as kernels take them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .._runtime import NOTHING, Memory, Queue


@dataclass(slots=True, eq=False)
class Rows:
    """The host's side of `_kernels.rows.Rows`. All its memory is on one device."""

    data: Memory
    count: int
    starts: Memory = NOTHING
    ends: Memory = NOTHING
    index_size: int = 0
    """4 or 8, or 0 if the rows are `width` bytes every `stride`."""
    stride: int = 0
    width: int = 0
    valid: Memory = NOTHING

    @classmethod
    def even(cls, data: Memory, count: int, width: int, stride: int | None = None) -> Rows:
        return cls(data, count, NOTHING, NOTHING, 0, width if stride is None else stride, width)

    @classmethod
    def repeated(cls, data: Memory, count: int = 1) -> Rows:
        return cls(data, count, NOTHING, NOTHING, 0, 0, data.size)

    @classmethod
    def packed(cls, data: Memory, offsets: Memory, index_size: int = 8, valid: Memory = NOTHING) -> Rows:
        """Row i runs from offsets[i] to offsets[i + 1]."""
        count = offsets.size // index_size - 1
        return cls(data, count, offsets[: count * index_size], offsets[index_size:], index_size, valid=valid)

    @classmethod
    def scattered(cls, starts: Memory, ends: Memory, owner: object, valid: Memory = NOTHING) -> Rows:
        """Rows at 64-bit addresses, in any number of allocations that `owner` keeps alive."""
        everywhere = Memory(0, 2**63 - 1, owner, starts.device, starts.stream)
        return cls(everywhere, starts.size // 8, starts, ends, 8, valid=valid)

    @property
    def dense(self) -> bool:
        """Whether the rows have one size, no gaps and no nulls."""
        return not (self.index_size or self.valid.size) and (self.stride == self.width or self.count == 1)

    def __getitem__(self, span: slice) -> Rows:
        start, stop, _ = span.indices(self.count)
        if stop - start == self.count:
            return self
        if not self.index_size:
            data = self.data[start * self.stride : max(stop - 1, 0) * self.stride + self.width]
            return replace(self, data=data, count=stop - start, valid=self.valid[span])
        indices = slice(start * self.index_size, stop * self.index_size)
        return replace(
            self, count=stop - start, starts=self.starts[indices], ends=self.ends[indices], valid=self.valid[span]
        )

    def bounds(self, queue: Queue) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Each row's start and size, on the host. A null has size 0."""
        if self.index_size:
            listed = (np.frombuffer(queue.read(each), f"<u{self.index_size}") for each in (self.starts, self.ends))
            starts, ends = (each.astype(np.int64) for each in listed)
            sizes = ends - starts
        else:
            starts, sizes = (np.arange(self.count, dtype=np.int64) * self.stride, np.full(self.count, self.width))
        return starts, sizes * self.present(queue)

    def present(self, queue: Queue) -> NDArray[np.bool_]:
        return np.frombuffer(queue.read(self.valid), np.uint8) != 0 if self.valid.size else np.ones(self.count, bool)

    def each(self, queue: Queue, picks: slice | NDArray[np.intp] = slice(None)) -> list[Memory]:
        starts, sizes = (each[picks] for each in self.bounds(queue))
        return [self.data[start : start + size] for start, size in zip(starts.tolist(), sizes.tolist(), strict=True)]


@dataclass(slots=True)
class Digests:
    """The host's side of `_kernels.lanes.Digests`."""

    data: Memory
    hex: bool


@dataclass(slots=True)
class Window:
    """The host's side of `_kernels.rows.Window`."""

    start: int = 0
    stop: int = 2**63


WHOLE = Window()


def windows(queue: Queue, longest: int, size: int) -> list[Window]:
    """Those that cover rows of `longest` bytes, if a GPU's lane may take `size` bytes in a launch."""
    if longest <= size or not queue.device.target.gpu:
        return [WHOLE]
    *earlier, last = range(0, longest, size)
    return [*(Window(start, start + size) for start in earlier), Window(last)]
