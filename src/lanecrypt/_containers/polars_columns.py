"""Polars series, through Arrow's C interface. Polars keeps strings as views, so results are given as views."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any

from .._devices import Queue
from .arrow import Chunks, as_large, as_views, even_cuts, pyarrow
from .columns import check_kind
from .joined import wiped_on_failure
from .rows import Rows
from .sources import Packed, Source


def _series(name: str, array: Any) -> Any:
    # Given pyarrow's own array, some versions of Polars would convert it again.
    return sys.modules["polars"].Series(name, SimpleNamespace(__arrow_c_array__=array.__arrow_c_array__))


class PolarsSource(Source):
    def __init__(self, series: Any, role: str) -> None:
        pl, dtype = sys.modules["polars"], series.dtype
        coded = dtype in (pl.Categorical, pl.Enum)
        check_kind(
            True if coded or dtype == pl.String else False if dtype in (pl.Binary, pl.Null) else None, dtype, role
        )
        self.series, self.count = series, len(series)
        # Exporting categories numbers them afresh, which takes memory, so it is done a batch at a time.
        self.chunks = None if coded else Chunks(pyarrow().chunked_array(series))

    def cuts(self) -> Sequence[int]:
        return self.chunks.cuts() if self.chunks else even_cuts(self.count)

    def batch(self, queue: Queue, start: int, stop: int) -> Rows:
        if self.chunks:
            return self.chunks.rows(start, stop)
        return Chunks(pyarrow().chunked_array(self.series.slice(start, stop - start).rechunk())).all()

    def collect(self, queue: Queue, results: Iterable[Packed], text: bool) -> Any:
        # A view's offset has 31 bits. Past that, Polars cuts the data into several buffers itself.
        arrays = [(as_views if each.data.size < 2**31 else as_large)(each, text) for each in wiped_on_failure(results)]
        return sys.modules["polars"].concat([_series(self.series.name, array) for array in arrays], rechunk=False)
