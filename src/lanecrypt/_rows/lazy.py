"""Row calls on Dask series, Polars expressions and PySpark columns.

Each gives another of its kind. Its engine then has a Task make the same call on each batch of rows.
"""

from __future__ import annotations

import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ParamSpec, TypeVar, cast

from .._errors import Error
from .._first_use import library
from .._interop.arrays.data import on_host
from .._interop.columns.arrow import pyarrow
from .._interop.columns.chunked import check_version
from .._interop.columns.recognise import engine_of, is_one_value, source_of
from .._interop.columns.restored import Restored, arrow_type
from .._keys import Key, fetched, key_memory
from .._keysets import Keyset
from .._runtime import CPU

P = ParamSpec("P")
T = TypeVar("T")

_COMPANIONS = "key", "iv", "aad"
_COLUMNS = {"Dask": "series", "Polars": "expression", "Spark": "column"}


def lazily(call: Callable[P, T]) -> Callable[P, T]:
    @functools.wraps(call)
    def row_call(*args: P.args, **kwargs: P.kwargs) -> T:
        if not (engine := engine_of(args[0] if args else kwargs.get("rows"))):
            return call(*args, **kwargs)
        arguments = inspect.signature(call).bind(*args, **kwargs).arguments
        columns = {
            name: arguments.pop(name) for name in ("rows", *_COMPANIONS) if engine_of(arguments.get(name)) == engine
        }
        return cast(T, _ENGINES[engine](Task(row_call, arguments, [*columns], engine), columns))

    return row_call


class _SentKeyset:
    """A Keyset that can be pickled. Calling it gives the Keyset. A partial would show the keys in its repr."""

    def __init__(self, keyset: Keyset) -> None:
        self.text = keyset.to_json()

    def __call__(self) -> Keyset:
        return Keyset.from_json(self.text)


def portable(value: object, role: str, engine: str) -> object:
    """A copy that can be pickled. The caller may change or wipe its own before the work is done."""
    if "key" in role and isinstance(value, Keyset):
        return _SentKeyset(value)
    if "key" in role and isinstance(value, Key):
        return key_memory(value).array().tobytes()
    if not is_one_value(value, role):
        raise TypeError(
            f"{role} must be one bytes value, not {type(value).__name__}; with {engine} rows, a value for each row "
            f"comes as a {engine} {_COLUMNS[engine]}, and a key may be a function that each worker calls"
        )
    return on_host(value, role).array().tobytes()


class Task:
    """Holds the arguments, since an engine would show them in its plans and logs, or hash them into names."""

    def __init__(self, call: Callable[..., Any], fixed: dict[str, Any], columns: list[str], engine: str) -> None:
        self.call, self.fixed, self.columns, self.engine = call, fixed, columns, engine
        self.__name__, self.token = call.__name__.removeprefix("raw_"), os.urandom(16).hex()
        self.text, self.dtype = bool(fixed.get("hex") or fixed.get("text")), fixed.get("dtype")
        self.draws_nonces = call.__name__ == "encrypt_rows" and not fixed.get("deterministic")
        # Polars has no workers, and makes thousands of calls, so its key is fetched now.
        self.fetches = callable(fixed.get("key")) and engine != "Polars"
        for name in _COMPANIONS[self.fetches :]:
            if fixed.get(name) is not None:
                fixed[name] = portable(fetched(fixed[name]) if name == "key" else fixed[name], name, engine)
        if not self.fetches:
            self._rehearse(fixed)

    def __dask_tokenize__(self) -> str:
        return self.token

    def __repr__(self) -> str:
        return f"<lanecrypt {self.__name__}>"

    def _rehearse(self, arguments: dict[str, Any]) -> None:
        """Check the arguments on two nulls. A batch of one row would not notice that all rows share an IV."""
        self.call(**{**arguments, **dict.fromkeys(self.columns, (None, None)), "device": "cpu"})

    def _arguments(self) -> dict[str, Any]:
        arguments = dict(self.fixed)
        if self.fetches:
            arguments["key"] = portable(fetched(arguments["key"]), "the result of key()", self.engine)
            self._rehearse(arguments)
        return arguments

    def _run(self, arguments: dict[str, Any], parts: Any, place: str) -> Any:
        try:
            return self.call(**arguments, **dict(zip(self.columns, parts, strict=True)))
        except (Error, TypeError, ValueError) as error:
            error.add_note(f"This is in {place}, and rows count from its start.")
            raise

    def __call__(self, *parts: Any, partition_info: dict[str, Any] | None = None) -> Any:
        place = f"partition {partition_info['number']}" if partition_info else f"a batch of {self.engine}'s"
        return self._run(self._arguments(), parts, place)

    def on_series(self, parts: Any) -> Any:
        """Polars gives a literal as one row."""
        count = next((len(part) for part in parts if len(part) != 1), 1)
        return self(*(part if len(part) == count else part.new_from_index(0, count) for part in parts))

    def on_batches(self, batches: Iterator[Any]) -> Iterator[Any]:
        """Spark gives all of a partition's, so its key is fetched once."""
        arguments = self._arguments()
        for parts in batches:
            result = self._run(arguments, parts if isinstance(parts, tuple) else [parts], "a batch of Spark's")
            yield result.cast(self.spark_type)

    @property
    def spark_type(self) -> Any:
        if self.dtype is not None:
            return arrow_type(self.dtype)
        return pyarrow().string() if self.text else pyarrow().binary()

    def empty_result(self, rows: object) -> Any:
        source = source_of(rows) if self.dtype is None else Restored(source_of(rows), self.dtype, False)
        with CPU.queue() as queue:
            return source.collect(queue, [], self.text)


def _on_dask(task: Task, columns: Mapping[str, Any]) -> Any:
    rows, *others = columns.values()
    for name, column in columns.items():
        source_of(column._meta, name)
        if column.npartitions != rows.npartitions:
            raise ValueError(
                f"{name} has {column.npartitions} partitions, but the rows have {rows.npartitions}; take both from one "
                "DataFrame, since they are matched by position"
            )
    is_index = isinstance(rows, sys.modules["dask.dataframe"].Index)
    return rows.map_partitions(task, *others, meta=task.empty_result(rows._meta), clear_divisions=is_index)


def _on_polars(task: Task, columns: Mapping[str, Any]) -> Any:
    """Only an elementwise function streams."""
    check_version("polars", 1, 33)
    pl = sys.modules["polars"]
    dtype = task.call(**{**task.fixed, **dict.fromkeys(columns, pl.Series([None])), "device": "cpu"}).dtype
    rows, *others = columns.values()
    if task.draws_nonces:
        # Polars would encrypt a constant column, such as a partition's, only once. This makes it spell out each row.
        rows = pl.when(rows.cum_count() % 2 == 0).then(rows).otherwise(rows)
    if not others:  # This way, an expression may stand for several columns.
        return rows.map_batches(task, dtype, is_elementwise=True)
    return pl.map_batches([rows, *others], task.on_series, dtype, is_elementwise=True)


def _on_spark(task: Task, columns: Mapping[str, Any]) -> Any:
    """Before Arrow UDFs, a batch went through pandas, which makes floats of integers beside a null."""
    check_version("pyspark", 4, 1)
    functions, types = library("pyspark.sql.functions"), library("pyspark.sql.pandas.types")
    if hasattr(task.spark_type, "extension_name"):
        raise TypeError(f"Spark has no type for {task.spark_type}; decrypt with text=True")

    def udf(batches: Any) -> Any:
        return task.on_batches(batches)

    # Spark learns from the annotations that it takes an iterator, and names the column after the function.
    array = pyarrow().Array
    batch = array if len(columns) == 1 else tuple[(array,) * len(columns)]  # type: ignore[misc]
    udf.__annotations__ = {"batches": Iterator[batch], "return": Iterator[array]}  # type: ignore[valid-type]
    udf.__name__ = task.__name__
    made = functions.arrow_udf(udf, types.from_arrow_type(task.spark_type))
    # Otherwise the optimiser could compute it once for each use, and each would have another nonce.
    return (made.asNondeterministic() if task.draws_nonces else made)(*columns.values())


_ENGINES = {"Dask": _on_dask, "Polars": _on_polars, "Spark": _on_spark}
