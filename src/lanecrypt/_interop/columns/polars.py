"""Polars series, through Arrow's C interface. Polars keeps strings as views, so results are given as views."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any

from ..._layouts.rows import Rows
from ..._runtime import Queue
from ..arrays.libraries import ARROW_POOL
from .arrow import ArrowColumn, as_large, as_views, even_cuts, pyarrow
from .chunked import check_kind, check_version
from .results import wiped_on_failure
from .sources import Packed, Source


def _series(array: Any) -> Any:
    """Offering only the C interface keeps Polars off its path for pyarrow's arrays, which may copy."""
    return sys.modules["polars"].Series(SimpleNamespace(__arrow_c_array__=array.__arrow_c_array__))


class PolarsSource(Source):
    library = ARROW_POOL

    def __init__(self, series: Any, role: str) -> None:
        check_version("polars", 1, 3)  # The first with Arrow's C interface.
        # The base type's name leaves out an Enum's categories, which are data.
        pa, pl, kind = pyarrow(), sys.modules["polars"], series.dtype.base_type()
        coded = kind in (pl.Categorical, pl.Enum)
        check_kind(True if coded else {pl.String: True, pl.Binary: False, pl.Null: False}.get(kind), kind, role)
        self.series, self.count = series, len(series)
        # Exporting categories numbers them afresh, which takes memory, so it is done a batch at a time.
        self.chunks = None if coded else ArrowColumn(pa.chunked_array(series))

    def cuts(self) -> Sequence[int]:
        return self.chunks.cuts() if self.chunks else even_cuts(self.count)

    def batch(self, queue: Queue, start: int, stop: int) -> Rows:
        if self.chunks:
            return self.chunks.rows(start, stop)
        part = self.series.slice(start, stop - start)
        return ArrowColumn(part.to_arrow(compat_level=sys.modules["polars"].CompatLevel.newest())).all()

    def collect(self, queue: Queue, results: Iterable[Packed], text: bool) -> Any:
        # A view's offset has 31 bits. Past that, Polars cuts the data into several buffers itself.
        arrays = [(as_views if each.data.size < 2**31 else as_large)(each, text) for each in wiped_on_failure(results)]
        return sys.modules["polars"].concat(map(_series, arrays), rechunk=False).alias(self.series.name)
