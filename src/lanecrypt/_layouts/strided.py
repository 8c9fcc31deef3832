"""The C-order bytes of a strided array, which are gathered only as they are wanted."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from .._runtime import NOTHING, Device, Kernel, Memory, Queue, View, of_array
from . import strided_kernels as kernels

Axes = Sequence[tuple[int, int]]
"""Each axis's extent and its stride in bytes, outermost first."""

_NARROWEST_TILE = 8


class Strided(View):
    """`first` is the address of the first element."""

    def __init__(self, first: Memory, shape: Sequence[int], strides: Sequence[int], item_size: int) -> None:
        super().__init__(0, item_size * math.prod(shape), first.owner, first.device, first.stream)
        self.first, self.axes = first.address, merged([*zip(shape, strides, strict=True), (item_size, 1)])

    @property
    def parts(self) -> Sequence[Memory]:
        """From the array's lowest byte to its highest."""
        reaches = [(extent - 1) * stride for extent, stride in self.axes]
        low, high = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
        return (Memory(self.first + low, high - low + 1, self.owner, self.device, self.stream),)

    def copy_to(self, queue: Queue, target: Memory) -> None:
        with queue.at(self) as home:
            mark = home.mark()
            room = rest = target if home.owns(target) else home.scratch(self.size)
            for offset, axes in _boxes(self.axes, self.address, self.address + self.size):
                size, source = math.prod(extent for extent, _ in axes), Memory(self.first + offset, 1, self.owner)
                (_gather_on_host if self.device is None else partial(_gather, home))(rest[:size], source, axes)
                rest = rest[size:]
            if room is not target:
                home.copy(target, room)
            elif home is not queue:
                home.wait()
            home.release(mark)


def merged(axes: Axes) -> Axes:
    """Without the axes that just continue the next. The last is always a run of bytes."""
    merged = [axes[-1]]
    for extent, stride in axes[-2::-1]:
        if stride == math.prod(merged[-1]):
            merged[-1] = extent * merged[-1][0], merged[-1][1]
        elif extent > 1:
            merged.append((extent, stride))
    return merged[::-1]


def _boxes(axes: Axes, start: int, stop: int, offset: int = 0) -> Iterator[tuple[int, Axes]]:
    """A few whole arrays that together hold just these bytes: where each begins, and its axes."""
    (_, stride), *inner = axes
    row_size = math.prod(extent for extent, _ in inner)
    while start < stop:
        row, skip = divmod(start, row_size)
        if not skip and (count := (stop - start) // row_size):
            yield offset + row * stride, [(count, stride), *inner]
            start += count * row_size
        else:
            size = min(row_size - skip, stop - start)
            yield from _boxes(inner, skip, skip + size, offset + row * stride)
            start += size


def _gather_on_host(target: Memory, source: Memory, axes: Axes) -> None:
    (*shape, run), (*strides, _) = zip(*axes, strict=True)
    if not shape:
        target.array()[:] = Memory(source.address, run).array()
        return
    kind = f"|u{run}" if run in (1, 2, 4, 8) else f"|V{run}"
    interface = {**source.__array_interface__, "typestr": kind, "shape": (*shape,), "strides": (*strides,)}
    np.copyto(target.array(kind).reshape(shape), np.asarray(SimpleNamespace(__array_interface__=interface)))


class _Axis(NamedTuple):
    """The host's side of `kernels.Axis`."""

    extent: int = 1
    stride: int = 0
    pitch: int = 0


def _gather(queue: Queue, target: Memory, source: Memory, axes: Axes, tiled: bool | None = None) -> None:
    *outer, (run, _) = axes
    size = math.gcd(16, source.address, target.address, run, *(stride for _, stride in outer))
    elements, pitch, listed = [*outer, (run // size, size)] if run > size or not outer else outer, size, []
    for extent, stride in reversed(elements):
        listed.append(_Axis(extent, stride % 2**64, pitch))
        pitch *= extent
    inner, *others = listed
    cross = min(others, key=_distance, default=_Axis())
    others = [each for each in others if each is not cross]
    if tiled is None:
        tiled = _distance(cross) < _distance(inner) and min(cross.extent, inner.extent) >= _NARROWEST_TILE
    side = kernels.tile_side(size) if tiled else 1
    count = -(-inner.extent // side) * -(-cross.extent // side) * math.prod(each.extent for each in others)
    table = queue.local(of_array(np.array(others, np.uint64))) if others else NOTHING
    (_TRANSPOSE if tiled else _GATHER).launch(
        queue, count, target.size, size=size, source=source, inner=inner, cross=cross, outer=table, out=target
    )


def _distance(axis: _Axis) -> int:
    return min(axis.stride, 2**64 - axis.stride)


def _check(tiled: bool, device: Device, size: int) -> bool:
    """Four axes in another order, of which two end inside their second tile."""
    whole = np.random.default_rng(0).integers(0, 256, (2, 67, 3, 69, size), np.uint8)
    view = whole.transpose(2, 3, 0, 1, 4)
    with device.queue() as queue:
        target, axes = queue.scratch(whole.size), [*zip(view.shape, view.strides, strict=True)]
        _gather(queue, target, queue.local(of_array(whole)), axes, tiled)
        return queue.read(target) == view.tobytes()


_GATHER, _TRANSPOSE = Kernel(kernels.gather, partial(_check, False)), Kernel(kernels.transpose, partial(_check, True))
