"""Arrow's 16-byte string views, to rows and back. The text stays where it is."""

from __future__ import annotations

import numpy as np

from .._devices import CPU, NOTHING, Device, Kernel, Memory, of_array, of_bytes
from .._kernels.views import view_bounds, write_views
from .libraries import ARROW_POOL
from .rows import Rows, sample

VIEW_SIZE = 16


class Buffers:
    """The buffers that an array's views point into. There may be very many, so they are listed once."""

    def __init__(self, buffers: list[Memory]) -> None:
        self._buffers = buffers
        self._listed = of_array(np.array([buffer.arguments for buffer in buffers or [NOTHING]], np.uint64))

    def rows(self, views: Memory, valid: Memory = NOTHING) -> Rows:
        count = views.size // VIEW_SIZE
        starts, ends = (ARROW_POOL.empty((8 * count,))[1] for _ in range(2))
        with CPU.queue() as queue:
            queue.launch(_VIEW_BOUNDS.on(CPU), count, 16 * count, views, valid, self._listed, starts, ends)
        return Rows.scattered(starts, ends, (views, self._buffers), valid)


def views_of(rows: Rows) -> Memory:
    """Views whose one buffer is the rows' data, which is on the host and under 2 GiB."""
    _, views = ARROW_POOL.empty((VIEW_SIZE * rows.count,))
    with CPU.queue() as queue:
        queue.launch(_WRITE_VIEWS.on(CPU), rows.count, 16 * rows.count, rows, views)
    return views


_TEXT = b"abc" + bytes(range(20))
_VIEWS = np.array([3, 0x636261, 0, 0, 20, 0x03020100, 0, 3], np.uint32)


def _check_reading(device: Device) -> bool:
    with device.queue() as queue:
        rows = Buffers([of_bytes(_TEXT)]).rows(of_array(_VIEWS))
        return [queue.read(row) for row in rows.each(queue)] == [_TEXT[:3], _TEXT[3:]]


def _check_writing(device: Device) -> bool:
    with device.queue() as queue:
        return queue.read(views_of(sample(queue, [_TEXT[:3], _TEXT[3:]]))) == _VIEWS.tobytes()


_VIEW_BOUNDS, _WRITE_VIEWS = Kernel(view_bounds, _check_reading), Kernel(write_views, _check_writing)
