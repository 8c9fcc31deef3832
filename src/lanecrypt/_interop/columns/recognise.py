"""Which kind of rows an argument is."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Set, ValuesView
from functools import cache
from typing import Any

from ..arrays.tensors import ancestors_of, describe
from .chunked import ChunkedSource, UnchunkedSource, capsule_source
from .pandas import pandas_source
from .polars import PolarsSource
from .ragged import Ragged
from .sources import ArraySource, ListSource, RaggedSource, Source
from .string_arrays import string_array_source

_ToSource = Callable[[Any, str], Source]


def source_of(value: object, role: str = "rows") -> Source:
    """`role` is "rows" or "aad" for anything that may be text, and "ciphertext", "key" or "iv" for exact bytes."""
    if isinstance(value, list | tuple):
        return ListSource(value, role)
    if isinstance(value, Source):
        return value
    if isinstance(value, Ragged):
        return RaggedSource(value)
    kind: type = type(value)
    return _reader(kind)(value, role)


def _array(value: Any, role: str) -> Source:
    tensor = describe(value, role)
    if len(tensor.shape) < 2:
        raise TypeError(
            f"{role} is a {len(tensor.shape)}-D array of {tensor.dtype}, and engines disagree on a number's bytes; "
            "make it a column of Arrow, pandas or Polars for each integer's text, or reshape it to (n, 1) for its bytes"
        )
    return ArraySource(tensor)


def _numpy(value: Any, role: str) -> Source:
    if value.dtype.kind == "O":
        raise TypeError(f"{role} is an array of objects; pass its .tolist(), or a pandas Series of it")
    return string_array_source(value, role) if value.dtype.kind in "SUT" else _array(value, role)


def _refusal(reason: str) -> _ToSource:
    def refuse(value: Any, role: str) -> Source:
        raise TypeError(f"{role} " + reason.format(type(value).__name__))

    return refuse


_ONE_MESSAGE = _refusal("must hold many messages, but this is one {}; put it in a list")
_TABLE = _refusal('is a whole {}; pass one column of it, such as table["name"]')
_NOT_A_LIST = _refusal("is a {}; pass a list")
_READERS: dict[tuple[str, str], _ToSource] = {
    ("builtins", "str"): _ONE_MESSAGE,
    ("builtins", "bytes"): _ONE_MESSAGE,
    ("builtins", "bytearray"): _ONE_MESSAGE,
    ("numpy", "ndarray"): _numpy,
    ("pyarrow", "Array"): UnchunkedSource,
    ("pyarrow", "ChunkedArray"): ChunkedSource,
    ("pyarrow", "Table"): _TABLE,
    ("pyarrow", "RecordBatch"): _TABLE,
    ("pandas", "Series"): pandas_source,
    ("pandas", "Index"): pandas_source,
    ("pandas", "ExtensionArray"): pandas_source,
    ("pandas", "DataFrame"): _TABLE,
    ("polars", "Series"): PolarsSource,
    ("polars", "Expr"): _refusal("is a Polars expression, but the rows are not; pass both as expressions"),
    ("polars", "DataFrame"): _TABLE,
    ("polars", "LazyFrame"): _TABLE,
    ("dask", "Series"): _refusal("is a Dask series, but the rows are not; pass both as Dask series, or compute it"),
    ("pyspark", "Column"): _refusal("is a Spark column, but the rows are not; pass both as Spark columns"),
    ("pyspark", "DataFrame"): _TABLE,
    ("dask", "DataFrame"): _TABLE,
    ("dask", "Array"): _refusal("is a Dask array; use a Dask series, or make the call inside .map_blocks()"),
}
"""By package and class name, so that no package is imported just to ask."""


_ENGINES = {("dask", "Series"): "Dask", ("polars", "Expr"): "Polars", ("pyspark", "Column"): "Spark"}


@cache
def _name(kind: type) -> tuple[str, str]:
    """That of its nearest base among the readers'."""
    return next((name for name in ancestors_of(kind) if name in _READERS), ("", ""))


@cache
def _reader(kind: type) -> _ToSource:
    has_capsule = hasattr(kind, "__arrow_c_stream__") or hasattr(kind, "__arrow_c_array__")
    has_items = issubclass(kind, Iterator | Mapping | Set | ValuesView | deque | range)
    return _READERS.get(_name(kind), capsule_source if has_capsule else _NOT_A_LIST if has_items else _array)


def engine_of(value: object) -> str | None:
    """Which engine it belongs to, if it is a lazy column."""
    kind: type = type(value)
    return _ENGINES.get(_name(kind))


def is_one_value(value: object, role: str) -> bool:
    """Whether a key, IV or aad is one for all rows, rather than rows of its own."""
    if isinstance(value, str | bytes | bytearray):
        return True
    kind: type = type(value)
    if value is None or isinstance(value, list | tuple | Ragged | Source) or _reader(kind) not in (_array, _numpy):
        return False
    if getattr(getattr(value, "dtype", None), "kind", "u") in "OSUT":
        return False
    tensor = describe(value, role)
    return len(tensor.shape) == 1 and tensor.item_size == 1
