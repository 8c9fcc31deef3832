"""Arrow's 16-byte string views, to rows and back. The text stays where it is."""

from __future__ import annotations

import struct
from itertools import repeat

import numpy as np

from ..._layouts.rows import Rows
from ..._layouts.trials import Trial, in_each_layout, noise
from ..._runtime import CPU, NOTHING, Kernel, Memory, of_array
from ..arrays.libraries import ARROW_POOL
from .view_kernels import view_bounds, write_views

VIEW_SIZE = 16


class Buffers:
    """The buffers that an array's views point into. There may be very many, so they are listed once."""

    def __init__(self, buffers: list[Memory]) -> None:
        self._buffers = buffers
        self._listed = of_array(np.array([(buffer.address, buffer.size) for buffer in buffers or [NOTHING]], np.uint64))

    def rows(self, views: Memory, valid: Memory = NOTHING) -> Rows:
        count = views.size // VIEW_SIZE
        starts, ends = (ARROW_POOL.empty((8 * count,))[1] for _ in range(2))
        with CPU.queue() as queue:
            _VIEW_BOUNDS.launch(
                queue, count, 16 * count, views=views, valid=valid, buffers=self._listed, starts=starts, ends=ends
            )
        return Rows.scattered(starts, ends, (views, self._buffers), valid)


def views_of(rows: Rows) -> Memory:
    """Views whose one buffer is the rows' data, which is on the host and under 2 GiB."""
    _, views = ARROW_POOL.empty((VIEW_SIZE * rows.count,))
    with CPU.queue() as queue:
        _WRITE_VIEWS.launch(queue, rows.count, 16 * rows.count, rows=rows, out=views)
    return views


def _view(row: bytes, buffer: int, offset: int) -> bytes:
    return struct.pack("<I12s", len(row), row if len(row) <= 12 else row[:4] + struct.pack("<2I", buffer, offset))


@in_each_layout
def _check_reading(trial: Trial) -> None:
    """A short row, a long one, two that point outside their buffers, and one that may be null."""
    text, short = trial.place(noise(30)), noise(12)
    listed = _view(short, 0, 0), *(_view(noise(20), *place) for place in ((1, 10), (1, 11), (2, 0))), _view(short, 0, 0)
    views, table = trial.place(b"".join(listed)), trial.numbers([0, 0, text.address, text.size])
    for valid, last in (NOTHING, views.address + 68), (trial.place(b"\1\1\1\1\0"), 0):
        starts = views.address + 4, text.address + 10, 1, 1, last
        ends = starts[0] + 12, starts[1] + 20, 0, 0, last and last + 12
        low, high = (trial.expect(struct.pack("<5Q", *side)) for side in (starts, ends))
        _VIEW_BOUNDS.launch(trial.queue, len(listed), 0, views=views, valid=valid, buffers=table, starts=low, ends=high)


@in_each_layout
def _check_writing(trial: Trial) -> None:
    for messages in trial.messages(20, 0, 12, 13, 3), trial.messages(5, 5):
        rows = trial.rows(messages)
        offsets = (rows.bounds(trial.queue)[0] % 2**32).tolist()
        out = trial.expect_each([*map(_view, messages, repeat(0), offsets)], bytes(VIEW_SIZE))
        _WRITE_VIEWS.launch(trial.queue, rows.count, 0, rows=rows, out=out)


_VIEW_BOUNDS, _WRITE_VIEWS = Kernel(view_bounds, _check_reading), Kernel(write_views, _check_writing)
