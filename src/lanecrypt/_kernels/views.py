"""Writing Arrow's string views, on a CPU."""

from __future__ import annotations

from .._ir import Pointer, Target, items, join, minimum, otherwise, select, when, word
from .access import read, zero_past
from .rows import Rows

_INLINE = 12
_AHEAD = 2048


def write_views(target: Target, /, rows: Rows, out: Pointer) -> None:
    """A view is a size and then the row itself, or if that is too long, its first word, buffer 0 and its offset."""
    with when((rows.index_size == 0) & (rows.width > _INLINE)):
        for i in items():
            at = i * rows.stride
            rows.data.prefetch(at + _AHEAD)
            out.store(16 * i, join([rows.width.to(32), rows.data.load(at), word(0), at.to(32)]))
    with otherwise():
        for i in items():
            row = rows.row(i)
            row.prefetch(_AHEAD)
            size, offset = word(row.size).to(32), (row.address() - rows.data.address()).to(32)
            first, second, third, _ = zero_past(read(row, 0, 16), minimum(size, _INLINE)).split()
            inline = size <= _INLINE
            out.store(16 * i, join([size, first, select(inline, second, 0), select(inline, third, offset)]))
