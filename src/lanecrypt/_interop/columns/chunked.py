"""What columns have in common, and the sources for Arrow's own."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..._layouts.rows import Rows
from ..._runtime import Queue
from .arrow import BATCH, ArrowColumn, as_large, bitmap_of, even_cuts, holds_text, large_array, large_type, pyarrow
from .results import OneArray, total_size, wiped_on_failure
from .sources import Packed, Source


def may_be_text(role: str) -> bool:
    return role in ("rows", "aad")


def check_kind(text: bool | None, kind: object, role: str) -> None:
    """`text` is what `holds_text` says of a column, and `kind` is its library's name for its type."""
    if text is None:
        raise TypeError(
            f"{role} is a column of {kind}, but it must hold strings or bytes; engines disagree on the bytes of a "
            "number or any other value, so cast the column to strings first"
        )
    if text and not may_be_text(role):
        raise TypeError(
            f"{role} must be bytes, but this holds strings ({kind}); if they are hex or base64, decode them"
        )


def check_version(package: str, *least: int) -> None:
    """pip cannot see to this, since the package is the caller's and not a dependency."""
    found = sys.modules[package].__version__
    if tuple(map(int, re.findall(r"\d+", found))) < least:
        raise ImportError(f"this call needs {package} {'.'.join(map(str, least))} or later, not {found}; upgrade it")


def large_column(results: Iterable[Packed], text: bool) -> Any:
    return pyarrow().chunked_array([as_large(each, text) for each in wiped_on_failure(results)], large_type(text))


class ChunkedSource(Source):
    """The result has a chunk for each batch."""

    def __init__(self, column: Any, role: str) -> None:
        check_kind(holds_text(column.type), column.type, role)
        self.chunks, self.count = ArrowColumn(column), len(column)

    def cuts(self) -> Sequence[int]:
        return self.chunks.cuts()

    def batch(self, queue: Queue, start: int, stop: int) -> Rows:
        return self.chunks.rows(start, stop)

    def collect(self, queue: Queue, results: Iterable[Packed], text: bool) -> Any:
        return large_column(results, text)


class UnchunkedSource(ChunkedSource):
    """An array gives an array, however many batches it takes."""

    def __init__(self, array: Any, role: str) -> None:
        super().__init__(array, role)
        if self.count > BATCH:
            self.library = OneArray(self.count, partial(total_size, ChunkedSource(array, role)))

    def cuts(self) -> Sequence[int]:
        return even_cuts(self.count)

    def collect(self, queue: Queue, results: Iterable[Packed], text: bool) -> Any:
        if not isinstance(self.library, OneArray):
            (only,) = results
            return as_large(only, text)
        bitmap = None
        for first, result in self.library.join(results, ragged=True):
            if (bits := bitmap_of(result.valid)) is not None:
                bitmap = np.full((self.count + 7) // 8, 0xFF, np.uint8) if bitmap is None else bitmap
                bitmap[first // 8 :][: len(bits)] = bits  # An array's batches start at multiples of 8.
        assert self.library.offsets is not None
        return large_array(self.library.data, self.library.offsets, bitmap, text)
