"""The kernels that copy a strided array in C order, on a GPU. An element is `size` bytes."""

from __future__ import annotations

from dataclasses import dataclass

from .._ir.control import Variable, barrier, group_of, items, loop, thread, when
from .._ir.memory import Pointer, Public, shared
from .._ir.program import Target
from .._ir.words import Word, minimum, word


@dataclass(frozen=True, eq=False)
class Axis:
    """Its extent, and the bytes between neighbours along it in the source and in the copy."""

    extent: Word
    stride: Word
    pitch: Word


def _planes(number: Word, outer: Public) -> tuple[Word, Word]:
    """Where a plane of two axes starts in the source and in the copy. `outer` lists the other axes."""
    rest, source, copy = Variable(number), Variable(word(0, 64)), Variable(word(0, 64))
    for at in loop(0, word(outer.size), 24):
        extent, stride, pitch = (outer.load(at + i, 64) for i in (0, 8, 16))
        index, rest.value = rest.value % extent, rest.value // extent
        source.value, copy.value = source.value + index * stride, copy.value + index * pitch
    return source.value, copy.value


def _load(memory: Pointer, at: Word, size: int) -> Word:
    return memory.load(at, min(8 * size, 32), max(size // 4, 1))


def gather(
    target: Target, size: int, /, source: Pointer, inner: Axis, cross: Axis, outer: Public, out: Pointer
) -> None:
    """A thread for each element. `inner` is the last axis, and `cross` any other."""
    group_of(256)
    for element in items():
        line = element // inner.extent
        x, y = element - line * inner.extent, line % cross.extent
        start, place = _planes(line // cross.extent, outer)
        out.store(place + y * cross.pitch + x * size, _load(source, start + y * cross.stride + x * inner.stride, size))


def tile_side(size: int) -> int:
    return 64 if size <= 4 else 32


def transpose(
    target: Target, size: int, /, source: Pointer, inner: Axis, cross: Axis, outer: Public, out: Pointer
) -> None:
    """A group for each square tile, where neighbours along `cross` lie closer in the source than along `inner`.

    A tile is read along the one axis and written along the other, so that both are contiguous for a warp.
    """
    side, threads = tile_side(size), group_of(256, team=256)
    pitch = side * size + max(size, 4)  # A column of the tile then lies in different banks.
    tile, along, across = shared(side * pitch), thread() % side, thread() // side
    lines = range(0, side, threads // side)
    for number in items():
        wide, high = ((axis.extent + side - 1) // side for axis in (inner, cross))
        x, y = number % wide * side, number // wide % high * side
        start, place = _planes(number // wide // high, outer)
        # Threads past an edge read the last element again, which needs no branch, and write nothing.
        column = start + minimum(y + along.to(64), cross.extent - 1) * cross.stride
        places = [column + minimum(x + (across + line).to(64), inner.extent - 1) * inner.stride for line in lines]
        for line, value in zip(lines, [_load(source, at, size) for at in places], strict=True):
            tile.store((across + line) * pitch + along * size, value)
        barrier()
        for line in lines:
            row = y + (across + line).to(64)
            with when((row < cross.extent) & (x + along.to(64) < inner.extent)):
                value = _load(tile, along * pitch + (across + line) * size, size)
                out.store(place + row * cross.pitch + (x + along.to(64)) * size, value)
        barrier()
