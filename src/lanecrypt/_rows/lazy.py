"""Row calls on Dask series. A call becomes one task for each partition, which makes the same call on its rows."""

from __future__ import annotations

import functools
import inspect
import os
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

from .._errors import Error
from .._interop.arrays.data import on_host
from .._interop.columns.recognise import is_one_value, source_of
from .._keys import Key, fetched, key_memory
from .._runtime import CPU

P = ParamSpec("P")
T = TypeVar("T")

_COMPANIONS = "key", "iv", "aad"


def lazy_on_dask(call: Callable[P, T]) -> Callable[P, T]:
    @functools.wraps(call)
    def row_call(*args: P.args, **kwargs: P.kwargs) -> T:
        if "dask.dataframe" in sys.modules and _is_series(args[0] if args else kwargs.get("rows")):
            return cast(T, _deferred(row_call, inspect.signature(call).bind(*args, **kwargs).arguments))
        return call(*args, **kwargs)

    return row_call


def _is_series(value: object) -> bool:
    # Another thread may be half way through importing the module.
    return isinstance(value, getattr(sys.modules["dask.dataframe"], "Series", ()))


class _Task:
    """Holds the arguments, since Dask would show them in logs and on its dashboard, and hash them into task names."""

    def __init__(self, call: Callable[..., Any], fixed: dict[str, Any], columns: list[str]) -> None:
        self.call, self.fixed, self.columns = call, fixed, columns
        self.__name__, self.token = call.__name__.removeprefix("raw_"), os.urandom(16).hex()

    def __dask_tokenize__(self) -> str:
        return self.token

    def __repr__(self) -> str:
        return f"<lanecrypt {self.__name__}>"

    def rehearse(self, arguments: dict[str, Any]) -> None:
        """Check the arguments on two nulls. A partition of one row would not notice that all rows share an IV."""
        self.call(**{**arguments, **dict.fromkeys(self.columns, (None, None)), "device": "cpu"})

    def __call__(self, *parts: Any, partition_info: dict[str, Any] | None = None) -> Any:
        arguments = dict(self.fixed)
        if callable(arguments.get("key")):
            arguments["key"] = _one_value(fetched(arguments["key"]), "the result of key()")
            self.rehearse(arguments)
        try:
            return self.call(**arguments, **dict(zip(self.columns, parts, strict=True)))
        except (Error, TypeError, ValueError) as error:
            if partition_info:
                error.add_note(f"This is in partition {partition_info['number']}, and rows count from its start.")
            raise


def _one_value(value: object, role: str) -> bytes:
    """A copy, since the caller may change or wipe its own before the work is done."""
    if isinstance(value, Key) and "key" in role:
        return key_memory(value).array().tobytes()
    if not is_one_value(value, role):
        raise TypeError(
            f"{role} must be one bytes value, not {type(value).__name__}; with Dask rows, a value for each row comes "
            "as a Dask series, and a key may be a function that each worker calls"
        )
    return bytes(on_host(value, role).view())


def _deferred(call: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    columns = {name: arguments.pop(name) for name in ("rows", *_COMPANIONS) if _is_series(arguments.get(name))}
    rows, *others = columns.values()
    for name, column in columns.items():
        source_of(column._meta, name)
        if column.npartitions != rows.npartitions:
            raise ValueError(
                f"{name} has {column.npartitions} partitions, but the rows have {rows.npartitions}; take both from one "
                "DataFrame, since they are matched by position"
            )
    on_workers = callable(arguments.get("key"))
    for name in _COMPANIONS[on_workers:]:
        if arguments.get(name) is not None:
            arguments[name] = _one_value(arguments[name], name)
    task = _Task(call, arguments, list(columns))
    if not on_workers:
        task.rehearse(arguments)
    with CPU.queue() as queue:
        meta = source_of(rows._meta).collect(queue, [], bool(arguments.get("hex") or arguments.get("text")))
    is_index = isinstance(rows, sys.modules["dask.dataframe"].Index)
    return rows.map_partitions(task, *others, meta=meta, clear_divisions=is_index)
