"""The fields of a table at any depth, and replacing some of them. A name reaches through any lists."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Path: TypeAlias = tuple[int, ...]
"""A field's place among the columns, and then in each struct."""
RowNumbers: TypeAlias = NDArray[np.intp] | None
"""The row of the batch that each value is in, or None if there is a value to a row."""
Column: TypeAlias = tuple[pa.Field, pa.Array]
Edit: TypeAlias = Callable[[pa.Field, pa.Array, RowNumbers], list[Column]]
"""Gives what takes a field's place."""


class Named(NamedTuple):
    name: str
    """With those of the structs above it, between dots."""
    path: Path
    field: pa.Field
    leaves: range
    """Its places among the table's innermost arrays, which are Parquet's columns."""

    def holds(self, other: Named) -> bool:
        return other.path[: len(self.path)] == self.path


def _is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_nested(kind) and not pa.types.is_struct(kind) and kind.num_fields == 1)


def element(field: pa.Field) -> pa.Field:
    """The field with the type that is inside all its lists. That of a map is a struct of "key" and "value"."""
    return element(field.with_type(field.type.field(0).type)) if _is_list(field.type) else field


def _leaf_count(kind: pa.DataType) -> int:
    kind = getattr(kind, "storage_type", kind)
    return sum(_leaf_count(kind.field(i).type) for i in range(kind.num_fields)) or 1


def named_fields(fields: Iterable[pa.Field], above: Named | None = None) -> Iterator[Named]:
    leaf = above.leaves.start if above else 0
    for index, field in enumerate(fields):
        name, path = (f"{above.name}.{field.name}", (*above.path, index)) if above else (field.name, (index,))
        yield (named := Named(name, path, field, range(leaf, leaf := leaf + _leaf_count(field.type))))
        if pa.types.is_struct(kind := element(field).type):
            yield from named_fields(kind, named)


def rewrite(columns: Iterable[Column], edits: Mapping[Path, Edit], rows: RowNumbers = None) -> list[Column]:
    """The columns, or a struct's fields, with each edit made at its path."""
    made, nested = [], [path for path in edits if path[1:]]
    for index, (field, array) in enumerate(columns):
        if edit := edits.get((index,)):
            made += edit(field, array, rows)
        elif inner := {path[1:]: edits[path] for path in nested if path[0] == index}:
            array = within_lists(array, rows, partial(_edit_struct, inner))
            made.append((field.with_type(array.type), array))
        else:
            made.append((field, array))
    return made


def _edit_struct(edits: Mapping[Path, Edit], struct: pa.Array, rows: RowNumbers) -> pa.Array:
    """Whatever lies under a null struct is no value, so only the others are given."""
    if not struct.null_count:
        fields, arrays = zip(*rewrite(zip(struct.type, struct.flatten(), strict=True), edits, rows), strict=True)
        return pa.StructArray.from_arrays(arrays, fields=fields)
    present = struct.is_valid().to_numpy(zero_copy_only=False)
    picks = np.flatnonzero(present)
    return _spread(_edit_struct(edits, struct.take(picks), picks if rows is None else rows[picks]), present)


def _spread(struct: pa.Array, present: NDArray[np.bool_]) -> pa.Array:
    """With nulls among its rows. Parquet wants a value in a required field even there: a neighbour's, or a zero."""
    if not len(struct):
        with suppress(pa.ArrowNotImplementedError):
            return pa.array([None] * len(present), struct.type)
        return pa.nulls(len(present), struct.type)
    filled = struct.take(np.maximum(present.cumsum() - 1, 0))
    return pa.StructArray.from_arrays(filled.flatten(), fields=[*struct.type], mask=pa.array(~present))


def within_lists(array: pa.Array, rows: RowNumbers, change: Callable[[pa.Array, RowNumbers], pa.Array]) -> pa.Array:
    """The array with the values inside all its lists changed."""
    if not _is_list(kind := array.type):
        return change(array, rows)
    item, array = kind.field(0), _as_list(array)
    sizes = pc.list_value_length(array).fill_null(0).to_numpy()
    values = within_lists(array.flatten(), np.repeat(np.arange(len(array)) if rows is None else rows, sizes), change)
    offsets, item, nulls = np.concatenate([[0], sizes.cumsum()]), item.with_type(values.type), array.is_null()
    if pa.types.is_map(kind):
        return _map(offsets, values, nulls)
    if pa.types.is_large_list(kind):
        return pa.LargeListArray.from_arrays(offsets, values, pa.large_list(item), mask=nulls)
    made = pa.ListArray.from_arrays(offsets, values, pa.list_(item), mask=nulls)
    return made.cast(pa.list_(item, kind.list_size)) if pa.types.is_fixed_size_list(kind) else made


def _map(offsets: NDArray[np.int64], entries: pa.Array, nulls: pa.Array) -> pa.Array:
    fields: Sequence[pa.Field] = [*entries.type]
    if len(fields) != 2:
        raise ValueError("a map has one key and one value, so neither can be dropped or written to a new field")
    return pa.MapArray.from_arrays(offsets, *entries.flatten(), pa.map_(*fields), mask=nulls)


def value_count(array: pa.Array, path: Path) -> int:
    """How many values there are inside all the lists on the way down a column."""
    if _is_list(array.type):
        return value_count(_as_list(array).flatten(), path)
    return value_count(array.field(path[0]), path[1:]) if path else len(array)


def _as_list(array: pa.Array) -> pa.Array:
    return array.cast(pa.list_(array.type.field(0))) if pa.types.is_map(array.type) else array
