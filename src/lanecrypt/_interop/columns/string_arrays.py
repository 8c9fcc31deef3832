"""NumPy's string arrays, read as NumPy shows their items: S and U without their trailing zeros."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._layouts.rows import Rows
from ..._runtime import Queue, of_array, of_bytes
from ..arrays.data import exact
from ..arrays.libraries import NUMPY
from ..arrays.tensors import describe
from .arrow import BATCH, ArrowColumn, even_cuts, pyarrow
from .chunked import check_kind
from .copied import MOST_CHARACTERS, cuts_by_size, item_by_item
from .packed import Packed
from .ragged import Ragged
from .results import OneArray, total_size
from .sources import ArrayResults, may_be_text


class _Strings(ArrayResults):
    """Batches bound the memory that reading takes. Their results are joined into one array or Ragged."""

    def __init__(self, array: NDArray[Any], role: str) -> None:
        self.array, self.role, self.count = array, role, len(array)
        self.nullable = not isinstance(getattr(array.dtype, "na_object", ""), str)

    def expect_out(self) -> None:
        """`out=` is filled by one batch."""
        self.library = NUMPY

    def cuts(self) -> Sequence[int]:
        return self._small_cuts() if self.library is not NUMPY else (0, self.count)

    def _small_cuts(self) -> Sequence[int]:
        return even_cuts(self.count)

    def collect(self, queue: Queue, results: Iterable[Packed], text: bool) -> Any:
        joined, valid, width = self.library, None, 0
        if not isinstance(joined, OneArray):
            return super().collect(queue, results, text)
        for first, result in joined.join(results, ragged=self.nullable):
            width = result.rows.width
            if result.valid is not None:
                valid = np.ones(self.count, bool) if valid is None else valid
                valid[first : first + result.rows.count] = result.valid
        if joined.offsets is None:
            return joined.data.reshape(self.count, width)
        return Ragged._made(joined.data, joined.offsets, valid, self.count)


class _Bytes(_Strings):
    """The S dtype, in place."""

    def __init__(self, array: NDArray[Any], role: str) -> None:
        super().__init__(array, role)
        tensor = (describe if may_be_text(role) else exact)(array, role)
        self.memory, self.library = tensor.memory.parts[0], OneArray(self.count, lambda: array.nbytes)

    def batch(self, queue: Queue, start: int, stop: int) -> Rows:
        part = self.array[start:stop]
        starts = np.arange(len(part), dtype=np.int64) * part.strides[0] + (part.ctypes.data - self.memory.address)
        return Rows(self.memory, len(part), of_array(starts), of_array(starts + np.char.str_len(part)), 8)


class _Utf32(_Strings):
    """The U dtype. A batch is encoded as one string, with the zeros between its rows."""

    def __init__(self, array: NDArray[Any], role: str) -> None:
        check_kind("text", array.dtype, role)
        super().__init__(array, role)
        self.library = OneArray(self.count, lambda: array.nbytes)

    def _small_cuts(self) -> Sequence[int]:
        return even_cuts(self.count, min(BATCH, MOST_CHARACTERS // (self.array.itemsize or 1) or 1))

    def batch(self, queue: Queue, start: int, stop: int) -> Rows:
        width = self.array.itemsize // 4 or 1
        part = np.ascontiguousarray(self.array[start:stop], f"<U{width}")
        points = part.view("<u4").reshape(len(part), width)
        try:
            text = str(points.reshape(-1).data, "utf-32-le").encode()
        except UnicodeError as error:
            index = start + getattr(error, "start", 0) // part.itemsize
            raise ValueError(f"item {index} of {self.role} has a lone surrogate, so it has no UTF-8") from None
        extra = np.zeros(len(part), np.int64)
        if len(text) > points.size:
            extra += sum(np.count_nonzero(points >= first, axis=1) for first in (0x80, 0x800, 0x10000))
        starts = np.cumsum(width + extra) - (width + extra)
        return Rows(of_bytes(text), len(part), of_array(starts), of_array(starts + np.char.str_len(part) + extra), 8)


class _Variable(_Strings):
    """StringDType, whose storage only C can reach. A recent pyarrow reads it, and without one it goes item by item."""

    def __init__(self, array: NDArray[Any], role: str) -> None:
        check_kind("text", array.dtype, role)
        super().__init__(array, role)
        # A reference to this source would make a cycle, and the result's memory would outlive its last user.
        self.library = OneArray(self.count, lambda: total_size(_Variable(array, role)))

    def _small_cuts(self) -> Sequence[int]:
        return cuts_by_size(self.array)

    def batch(self, queue: Queue, start: int, stop: int) -> Rows:
        part = self.array[start:stop]
        if _arrow_reads_string_dtype():
            rows = ArrowColumn(pyarrow().array(part)).all()
        else:
            rows = item_by_item(queue, [x if isinstance(x, str) else None for x in part.tolist()], self.role, start)
        return replace(rows, valid=of_array(rows.present(queue))) if self.nullable else rows


@cache
def _arrow_reads_string_dtype() -> bool:
    try:
        pyarrow().array(np.array(["a"], "T"))
    except (ImportError, NotImplementedError, TypeError):
        return False
    return True


def string_array_source(array: NDArray[Any], role: str) -> ArrayResults:
    if isinstance(array, np.ma.MaskedArray):
        raise TypeError(f"{role} is a masked array, whose hidden values would count; use .tolist() to make them null")
    if array.ndim != 1:
        raise TypeError(f"{role} is a {array.ndim}-D array of strings, but it must be 1-D; use .ravel()")
    kind = array.dtype.kind
    return (_Bytes if kind == "S" else _Utf32 if kind == "U" else _Variable)(np.asarray(array), role)
